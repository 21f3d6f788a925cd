import graphlib
import re

import grimp

from tests.processes import CHECKOUT


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("coalray", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # A circle raises CycleError.
    assert order.index("coalray.store.s3") < order.index("coalray.store.lease")


def test_private_names_of_ray_and_torch_stand_only_in_the_compat_modules():
    private = re.compile(r"\b(ray|torch)(\.\w+)*\._[a-z]")
    files = (CHECKOUT / "coalray").rglob("*.py")
    assert {path.name for path in files if private.search(path.read_text())} == {"compat.py"}
