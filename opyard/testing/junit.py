"""A report as JUnit XML, which CI services display."""

import re
from xml.etree import ElementTree

from ..registry import dtype_name
from .report import KernelResult, Report, Status

_ELEMENTS = {
    Status.FAILED: "failure",
    Status.UNCHECKED: "error",
    Status.EXPECTED_FAILURE: "skipped",
}
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(report: Report) -> str:
    """One test case for each kernel, or one error if there is no kernel."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"opyard check {report.device}")
    suite.extend(map(_test_case, report.results))
    if not report.results:
        empty = ElementTree.SubElement(suite, "testcase", classname=report.device, name="kernels")
        ElementTree.SubElement(empty, "error", message=report.summary)
    suite.set("tests", str(len(suite)))
    suite.set("time", f"{sum(result.seconds for result in report.results):.3f}")
    for element, counter in _COUNTERS.items():
        suite.set(counter, str(len(suite.findall(f"testcase/{element}"))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("\ufffd", text) + "\n"


def _test_case(result: KernelResult) -> ElementTree.Element:
    kernel = result.kernel
    case = ElementTree.Element(
        "testcase",
        classname=f"{kernel.backend}.{kernel.op}",
        name=f"{kernel.op}[{dtype_name(kernel.dtype)}]",
        time=f"{result.seconds:.3f}",
    )
    if result.status in _ELEMENTS:
        message = result.failure.message if result.failure else str(result.problem)
        ElementTree.SubElement(case, _ELEMENTS[result.status], message=message).text = str(result)
    elif result.notes:
        ElementTree.SubElement(case, "system-out").text = str(result)
    return case
