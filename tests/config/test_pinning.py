"""Release links: which they are, how they are found, and what takes their place."""

from queen.supervisor.config.links import release_link, targets_on_the_way_to, through_current
from queen.supervisor.config.model import Config, Pool
from queen.supervisor.config.pinning import pin
from queen.supervisor.config.source import Source
from tests.support.case import Case


class LayoutCase(Case):
    def setUp(self):
        self.shop = self.folder() / "my shop"
        self.release, self.current = self.shop / "releases" / "41", self.shop / "current"
        (self.release / "api").mkdir(parents=True)
        self.current.symlink_to("releases/41")


class PinTests(LayoutCase):
    def pinned(self, targets=None, top=None, **keys):
        written = Config(
            **{"cwd": str(self.shop), **(top or {})},
            state_directory="/state",
            connections={},
            pools={"jobs": Pool(name="jobs", **keys)},
        )
        return pin(written, targets or {}).config.pools["jobs"]

    def test_a_link_of_any_name_on_the_way_to_cwd(self):
        (self.shop / "live").symlink_to(self.release)
        pool = self.pinned(command=("work", f"{self.shop}/live/x"), cwd=f"{self.shop}/live/api")
        self.assertEqual(
            (pool.cwd, pool.command[1], pool.release), (f"{self.release}/api", f"{self.release}/x", "41")
        )

    def test_current_wherever_a_command_or_a_variable_has_it(self):
        for text in ("{}/bin/python", "--file={}/a.ini", "/lib:{}:{}/src", "cd '{}' && exec work"):
            written, real = (text.replace("{}", str(path)) for path in (self.current, self.release))
            self.assertEqual(self.pinned(command=(written,)).command, (real,))
            pool = self.pinned(command=("work",), env={"A": written})
            self.assertEqual((pool.env, pool.release), ({"A": real}, "41"))

    def test_a_relative_path_but_not_the_bare_word(self):
        pool = self.pinned(
            command=("./current/work", "current/a", "--mode", "current"),
            env={"PYTHONPATH": "current", "MODE": "current"},
        )
        self.assertEqual(pool.command, (f"{self.release}/work", f"{self.release}/a", "--mode", "current"))
        self.assertEqual(pool.env, {"PYTHONPATH": str(self.release), "MODE": "current"})

    def test_other_links_and_longer_names_are_left_alone(self):
        (self.shop / "python").symlink_to("/bin/sh")
        (self.shop / "data").symlink_to(self.release)
        words = (
            f"{self.shop}/python",
            f"{self.shop}/data/x",
            f"{self.current}ly",
            f"/mnt{self.current}",
            "//a/current",
        )
        pool = self.pinned(targets_on_the_way_to(f"{self.current}/queen.toml"), command=words)
        self.assertEqual((pool.command, pool.release), (words, None))

    def test_an_export_that_has_resolved_its_paths_is_named_by_the_link_to_artisan(self):
        top = {"cwd": str(self.release), "artisan": f"{self.release}/artisan"}
        self.assertEqual(self.pinned(targets_on_the_way_to(f"{self.current}/artisan"), top).release, "41")

    def test_a_link_to_nothing_stays(self):
        self.release.rename(self.shop / "away")
        pool = self.pinned(command=("work",), cwd=str(self.current))
        self.assertEqual((pool.cwd, pool.release), (str(self.current), None))


class FindingTests(LayoutCase):
    def found(self, directory):
        return through_current(Source("export", f"{directory}/artisan", str(directory)))[1:3]

    def test_current_is_found_from_a_release_or_from_inside_one(self):
        for inside in ("", "api"):
            logical = self.current / inside
            self.assertEqual(self.found(self.release / inside), (f"{logical}/artisan", str(logical)))

    def test_a_link_to_another_release_is_not_taken(self):
        other = self.release.with_name("40")
        other.mkdir()
        self.assertEqual(self.found(other), (f"{other}/artisan", str(other)))

    def test_a_link_that_only_says_where_a_disk_is_names_no_release(self):
        alias = self.folder() / self.shop.name
        alias.symlink_to(self.shop)
        self.assertIsNone(release_link(f"{alias}/releases/41"))
        self.assertEqual(release_link(f"{alias}/current/api"), f"{alias}/current")
