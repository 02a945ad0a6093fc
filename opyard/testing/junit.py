"""A report as JUnit XML, which CI services display."""

import re
from xml.etree import ElementTree

from ..registry import dtype_name
from .report import KernelResult, Report, RuntimeResult, Status

_ELEMENTS = {
    Status.FAILED: "failure",
    Status.UNCHECKED: "error",
    Status.EXPECTED_FAILURE: "skipped",
}
_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(report: Report) -> str:
    """A suite with a case for each kernel, or an error if there is none; and one for a runtime."""
    root = ElementTree.Element("testsuites")
    name, cases = f"opyard check {report.device}", list(map(_test_case, report.results))
    if not cases:
        cases = [ElementTree.Element("testcase", classname=report.device, name="kernels")]
        ElementTree.SubElement(cases[0], "error", message=report.summary)
    root.append(_suite(name, cases))
    if report.runtime:
        root.append(_suite(f"{name}: the runtime", list(map(_runtime_case, report.runtime))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("\ufffd", text) + "\n"


def _suite(name: str, cases: list[ElementTree.Element]) -> ElementTree.Element:
    seconds = sum(float(case.get("time", 0)) for case in cases)
    suite = ElementTree.Element(
        "testsuite", name=name, tests=str(len(cases)), time=f"{seconds:.3f}"
    )
    suite.extend(cases)
    for element, counter in _COUNTERS.items():
        suite.set(counter, str(len(suite.findall(f"testcase/{element}"))))
    return suite


def _runtime_case(result: RuntimeResult) -> ElementTree.Element:
    classname, time = f"{result.device}.runtime", f"{result.seconds:.3f}"
    case = ElementTree.Element("testcase", classname=classname, name=result.test, time=time)
    if result.status is not Status.PASSED:
        ElementTree.SubElement(case, "skipped" if result.ok else "failure", message=result.message)
    return case


def _test_case(result: KernelResult) -> ElementTree.Element:
    kernel = result.kernel
    case = ElementTree.Element(
        "testcase",
        classname=f"{kernel.label}.{kernel.op}",
        name=f"{kernel.op}[{dtype_name(kernel.dtype)}]",
        time=f"{result.seconds:.3f}",
    )
    if result.status in _ELEMENTS:
        message = result.failure.message if result.failure else str(result.problem)
        ElementTree.SubElement(case, _ELEMENTS[result.status], message=message).text = str(result)
    elif result.notes:
        ElementTree.SubElement(case, "system-out").text = str(result)
    return case
