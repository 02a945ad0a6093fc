"""Placement: devices, scopes, streams and arrays in a device's memory."""
