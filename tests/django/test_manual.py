"""docs/django.md, as it is written, in a project as Django makes it."""

import sys

from tests.django.case import require_tasks
from tests.support.broker import ChosenBroker
from tests.support.case import Case
from tests.support.manual import example, output_of
from tests.support.master import Master

PAGE = "docs/django.md"


class ManualTests(Case):
    def test_one_setting_and_one_pool_run_a_task(self):
        require_tasks()
        home, variables = self.folder(), {"QUEEN_URL": ChosenBroker.start(self).url}
        output_of([sys.executable, "-m", "django", "startproject", "shop", "."], home)
        with open(home / "shop/settings.py", "a") as settings:
            settings.write("INSTALLED_APPS += ['shop']\n" + example(PAGE, "python", "# shop/settings.py"))
        (home / "shop/tasks.py").write_text(example(PAGE, "python", "# shop/tasks.py"))
        (home / "queen.toml").write_text(example(PAGE, "toml", "# queen.toml"))
        script = "from shop.tasks import ship\nship.enqueue(7)\n" + example(PAGE, "python", "in_partition")
        with Master(home, state=home / ".queen-supervisor", env=variables) as master:
            output_of([sys.executable, "manage.py", "shell", "-c", script], home, **variables)
            master.until_logged("shipping 7", times=2)

            def succeeded():
                return {kind["name"]: kind["succeeded"] for lane in master.lanes() for kind in lane["kinds"]}

            master.until(lambda: succeeded() == {"shop.tasks.ship": 2}, "the task's path in the status")
