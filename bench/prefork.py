"""What prefork saves. Run `python -m bench.prefork [PART...]`."""

import statistics
import time

import psutil

from bench.live import WORKER, PythonSite, running
from bench.peers import SUPERVISORD
from bench.support import children, launch, main_of, resident_mib, scratch, show
from tests.support.broker import DevBroker

TWENTY = {"min_processes": 20, "max_processes": 20}


def fork():
    with running(PythonSite, prefork=True, partitions=1, min_processes=0, scale_down_delay=0) as site:
        delays = []
        for count in range(1, 8):
            site.push("default", 1, 0)
            site.master.until(lambda count=count: len(site.attempts()) == count, "the job")
            started = site.attempts()[-1].started
            delays.append(started - max(at for at, _ in site.events("resize") if at < started))
            site.master.until(lambda count=count: len(site.events("exit")) == count, "an empty pool")
            time.sleep(1)
        show("from the decision to a forked worker's first job", 1000 * statistics.median(delays), "ms")


def memory():
    def pss_after_work(site, pid):
        site.push("default", 200, 0.2)
        site.master.until(lambda: len(site.attempts()) == 200, "the jobs", 120)
        time.sleep(2)
        top = psutil.Process(pid)
        return sum(each.memory_full_info().pss for each in (top, *top.children(recursive=True))) / 2**20

    def has_imported(pid):
        return resident_mib(int(pid)) > 100

    with running(PythonSite, prefork=True, mib=100, **TWENTY) as site:
        ours = pss_after_work(site, site.master.pid)
    with scratch() as folder, DevBroker() as broker:
        site = PythonSite(folder, broker, mib=100)
        command = " ".join([*WORKER, "--queue default --group test --url", broker.url])
        (folder / "peer.conf").write_text(SUPERVISORD.format(count=20).replace("sleep 3600", command))
        with launch(folder, "supervisord", "-c", folder / "peer.conf") as site.master:
            site.master.until(lambda: sum(map(has_imported, children(site.master.pid))) == 20, "workers", 120)
            theirs = pss_after_work(site, site.master.pid)
    show("master and 20 forked workers that import 100 MiB: PSS", ours, "MiB")
    show("the same workers under supervisord: PSS", theirs, f"MiB; ours is {ours / theirs:.0%} of that")


if __name__ == "__main__":
    main_of(__doc__, fork, memory)
