"""The container's memory headroom, from copies of the kernel's files."""

from queen.supervisor.processes.cgroup import ContainerMemory
from tests.support.case import Case


class HeadroomTests(Case):
    def headroom(self, membership, files):
        root = self.folder()
        named = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
        for name, content in {"proc/self/cgroup": membership, **named}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{content}\n")
        return ContainerMemory(root).headroom()

    def test_the_tightest_limit_above_us_counts_and_cache_does_not(self):
        files = {"pod/us/memory.max": "max", "pod/memory.max": 1000, "pod/memory.current": 700}
        self.assertEqual(self.headroom("0::/pod/us", files | {"pod/memory.stat": "inactive_file 200"}), 400)

    def test_version_1_with_the_host_s_path(self):
        files = {"memory/memory.usage_in_bytes": 100, "memory/memory.stat": "rss 100"}
        for limit, headroom in ((1000, 800), (2**63 - 4096, None)):
            files["memory/memory.limit_in_bytes"] = limit
            self.assertEqual(self.headroom("4:memory:/docker/abc\n3:cpu:/", files), headroom)

    def test_no_cgroups_means_no_limit(self):
        self.assertIsNone(ContainerMemory(self.folder()).headroom())
