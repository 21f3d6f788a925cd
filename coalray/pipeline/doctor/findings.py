"""What the doctor reports."""

from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class NodeReport(BaseModel):
    node: str
    """The host's name, or a description of a node that did not answer."""
    cpus: float
    gpus: float
    findings: list[Finding]


class ClusterReport(BaseModel):
    nodes: list[NodeReport]

    def count(self, status: str) -> int:
        return sum(finding.status == status for node in self.nodes for finding in node.findings)
