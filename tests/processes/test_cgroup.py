"""The container's memory headroom and CPU quota, from copies of the kernel's files."""

from queen.supervisor.processes.cgroup import ContainerMemory, cpu_quota
from tests.support.case import Case


class KernelCase(Case):
    def root(self, membership, files):
        root = self.folder()
        named = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
        for name, content in {"proc/self/cgroup": membership, **named}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{content}\n")
        return root


class HeadroomTests(KernelCase):
    def headroom(self, membership, files):
        return ContainerMemory(self.root(membership, files)).headroom()

    def test_the_tightest_limit_above_us_counts_and_cache_does_not(self):
        files = {"pod/us/memory.max": "max", "pod/memory.max": 1000, "pod/memory.current": 700}
        self.assertEqual(self.headroom("0::/pod/us", files | {"pod/memory.stat": "inactive_file 200"}), 400)

    def test_the_lower_of_max_and_high_counts_and_active_cache_does_not(self):
        files = {"memory.current": 900, "memory.stat": "active_file 700\ninactive_file 100"}
        for most, high in (("max", 1000), (2000, 1000), (1000, 2000), (1000, "max")):
            self.assertEqual(self.headroom("0::/", files | {"memory.max": most, "memory.high": high}), 800)

    def test_version_1_with_the_host_s_path(self):
        files = {"memory/memory.usage_in_bytes": 100, "memory/memory.stat": "rss 100"}
        for limit, headroom in ((1000, 800), (2**63 - 4096, None)):
            files["memory/memory.limit_in_bytes"] = limit
            self.assertEqual(self.headroom("4:memory:/docker/abc\n3:cpu:/", files), headroom)

    def test_no_cgroups_means_no_limit(self):
        self.assertIsNone(ContainerMemory(self.folder()).headroom())


class QuotaTests(KernelCase):
    def test_the_tightest_quota_above_us_counts(self):
        files = {"pod/us/cpu.max": "max 100000", "pod/cpu.max": "150000 100000", "cpu.max": "400000 100000"}
        self.assertEqual(cpu_quota(self.root("0::/pod/us", files)), 1.5)

    def test_version_1(self):
        for quota, cores in ((25000, 0.5), (-1, None)):
            files = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 50000}
            self.assertEqual(cpu_quota(self.root("3:cpu,cpuacct:/docker/abc", files)), cores)

    def test_no_cgroups_means_no_quota(self):
        self.assertIsNone(cpu_quota(self.folder()))
