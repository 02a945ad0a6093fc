"""Records of calls and copies, and the formats that they are shown in."""
