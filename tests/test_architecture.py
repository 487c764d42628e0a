"""Imports point one way, as docs/architecture.md draws them, and the policy keeps its own rules."""

import ast
import graphlib
import inspect
import re
from collections import defaultdict

from queen.supervisor.policy.supervision import Supervision
from tests.support.case import Case
from tests.support.programs import ROOT

SOURCE = ROOT / "src" / "queen" / "supervisor"
# A package imports only from the layers below its own.
LAYERS = (
    ("django",),
    ("dev",),
    ("master", "cli", "release", "worker"),
    ("web", "simulation"),
    ("control", "broker", "processes", "history"),
    ("state", "notes"),
    ("policy",),
    ("config", "reactor"),
    ("access", "laravel", "trust"),
)
LEVEL = {package: level for level, layer in enumerate(LAYERS) for package in layer}
WITHOUT_TWISTED = ("access", "config", "history", "policy", "release", "simulation", "state", "worker")
# All that the policy may import or call from outside itself. None of it touches the world.
PURE = re.compile(
    r"(abc|attrs|collections|functools|heapq|itertools|json|math|msgspec|operator|signal|statistics|typing|weakref)\b"
    r"|queen\.supervisor\.(policy|config\.model)\b"
)
IMPURE_CALLS = {"open", "print", "input", "eval", "exec", "__import__", "setattr", "kill", "alarm"}
CONTAINER_WRITES = {"add", "append", "clear", "discard", "extend", "pop", "popleft", "remove", "update"}


def modules(folder=SOURCE):
    return {
        path.relative_to(folder).with_suffix("").parts: ast.parse(path.read_bytes())
        for path in folder.rglob("*.py")
    }


def imports(tree):
    """Each name that it imports, wherever the statement stands."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def cycle(trees, prefix="queen.supervisor.", depth=None):
    """Modules, or their first `depth` parts, that import each other, even late or only for their types."""
    graph = defaultdict(set)
    for path, tree in trees.items():
        for name in imports(tree):
            other = tuple(name.removeprefix(prefix).split("."))
            homes = (other, (*other, "__init__"), other[:-1], (*other[:-1], "__init__"))
            if name.startswith(prefix) and (home := next((each for each in homes if each in trees), None)):
                graph[path[:depth]] |= {home[:depth]} - {path[:depth]}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [".".join(path) for path in error.args[1]]
    return []


def written(tree):
    """Each `owner.field` that is assigned or deleted, or that holds a container which is changed."""
    for node in ast.walk(tree):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            target = node.value if isinstance(node, ast.Subscript) else node
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in CONTAINER_WRITES:
            target = node.func.value
        else:
            continue
        if isinstance(target, ast.Attribute):
            yield target


def is_own(target):
    return getattr(target.value, "id", None) == "self"


def shared_fields(trees):
    """Fields that are written from two files, or from outside the part of the policy that declares them."""
    declared, writers = defaultdict(dict), defaultdict(set)
    for module, tree in trees.items():
        for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
            own = {target.attr for target in written(cls) if is_own(target)}
            for name in own | {node.target.id for node in cls.body if isinstance(node, ast.AnnAssign)}:
                declared[name][module, cls.name] = name in own
        for target in written(tree):
            if not is_own(target):
                writers[target.attr].add(module)
    faults = set()
    for name, files in writers.items():
        for writer in files:
            # Fields are told apart by name, within one part.
            part = {module for module in files if module[0] == writer[0]}
            owners = {module: own for (module, _), own in declared[name].items() if module[0] == writer[0]}
            if len(part) > 1 or not any(module == writer or not own for module, own in owners.items()):
                faults.add(name)
    return faults


def size_writers(trees):
    """The files that assign to a size's field, or that touch one whose value can be changed in place."""
    classes = {n.name: n for tree in trees.values() for n in ast.walk(tree) if isinstance(n, ast.ClassDef)}
    mutable = {name for name, cls in classes.items() if any(map(is_own, written(cls)))}
    fields = [
        n for name in ("CrewSize", "PoolSize") for n in classes[name].body if isinstance(n, ast.AnnAssign)
    ]
    alive = {
        each.target.id for each in fields if mutable & set(re.findall(r"\w+", ast.unparse(each.annotation)))
    }
    return {
        module
        for module, tree in trees.items()
        for assigned in [set(written(tree))]
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and re.search(r"\bsize$", ast.unparse(node.value))
        if node in assigned or node.attr in alive
    }


class ArchitectureTests(Case):
    def setUp(self):
        self.imports = [(path, name) for path, tree in modules().items() for name in imports(tree)]
        self.assertEqual({path[0] for path, _ in self.imports}, set(LEVEL))

    def test_no_package_imports_from_beside_or_above_itself(self):
        for path, name in self.imports:
            self.assertFalse(name.startswith("."), f"{path} has a relative import")
            match = re.match(r"queen\.supervisor\.([a-z]+)", name)
            if match and match[1] != path[0]:
                self.assertTrue(LEVEL[match[1]] > LEVEL[path[0]], f"{path} imports {name}")

    def test_no_modules_import_each_other(self):
        self.assertEqual(cycle(modules()), [])

    def test_a_cycle_would_be_caught_even_through_a_late_import(self):
        late = ast.parse("def late():\n    from queen.supervisor.master.startup import prepare")
        self.assertIn("master.lifecycle", cycle({**modules(), ("master", "lifecycle"): late}))

    def test_what_runs_without_a_reactor_imports_no_twisted(self):
        users = {path[0] for path, name in self.imports if name.startswith("twisted")}
        self.assertEqual(users & set(WITHOUT_TWISTED), set())

    def test_no_test_gives_a_tolerance_that_trial_ignores(self):
        for path, tree in modules(ROOT / "tests").items():
            keywords = [node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)]
            self.assertNotIn("delta", keywords, f"{path} should call assertApproximates")


class PolicyTests(Case):
    def setUp(self):
        self.trees = modules(SOURCE / "policy")

    def test_it_decides_and_does_nothing(self):
        for path, tree in self.trees.items():
            self.assertEqual([name for name in imports(tree) if not PURE.match(name)], [], path)
            calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
            called = {f.id for f in calls if isinstance(f, ast.Name)}
            called |= {f.attr for f in calls if getattr(getattr(f, "value", None), "id", None) == "signal"}
            self.assertEqual(called & IMPURE_CALLS, set(), path)

    def test_it_is_given_nothing_that_it_could_call(self):
        for name, method in inspect.getmembers(Supervision, inspect.isfunction):
            self.assertNotIn("Callable", str(inspect.signature(method)), name)

    def test_its_parts_do_not_import_each_other(self):
        self.assertEqual(cycle(self.trees, "queen.supervisor.policy.", depth=1), [])

    def test_each_field_has_one_writer(self):
        self.assertEqual(shared_fields(self.trees), set())

    def test_a_second_writer_would_be_caught(self):
        for path, line, field in (
            (("workers", "intruder"), "crew.staff.starts += 1", "starts"),
            (("sizing", "intruder"), "crew.staff.running.pop(1)", "running"),
            (("observed", "intruder"), "queue.depth = None", "depth"),
            (("intruder",), "crew.size.allowed = 0", "allowed"),
        ):
            self.assertEqual(shared_fields({**self.trees, path: ast.parse(line)}), {field})

    def test_sizes_have_one_writer_also_through_their_methods(self):
        sizer, intruder = ("sizing", "sizer"), ("sizing", "intruder")
        self.assertEqual(size_writers(self.trees), {sizer})
        for line in ("crew.size.hold.peak(1, 1, 1)", "hold = crew.size.hold", "pool.size.new = 1"):
            self.assertEqual(size_writers({**self.trees, intruder: ast.parse(line)}), {sizer, intruder})

    def test_nothing_outside_writes_its_state(self):
        fields = {target.attr for tree in self.trees.values() for target in written(tree)}
        for path, tree in modules().items():
            if path[0] != "policy" and any(
                name.startswith("queen.supervisor.policy.") for name in imports(tree)
            ):
                chains = [ast.unparse(target) for target in written(tree) if target.attr in fields]
                self.assertEqual(
                    [each for each in chains if re.search(r"\b_?(policy|crew|staff|seen)\.", each)], [], path
                )
