"""Running tasks."""

from tests.django.case import TARGET, DjangoCase

SIGNALS = """
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.utils.asyncio import async_unsafe

@async_unsafe  # As the ORM is.
def heard(sender, task_result, **more):
    errors = [error.exception_class.__name__ for error in task_result.errors]
    state = [sender.__name__, task_result.status, task_result.attempts, *errors]
    note("signal", name=state, id=task_result.id)

for signal in (task_enqueued, task_started, task_finished):
    signal.connect(heard)

@task(queue_name=QUEUE, takes_context=True)
{maybe_async}def stubborn(context):
    if context.attempt == 1:
        raise Retry(after=0)
    if context.attempt == 2:
        raise KeyError("no")
"""


def payload(path):
    return {"task": path, "id": "1", "args": ["touched"], "kwargs": {}}


class RunningTests(DjangoCase):
    def assert_signals(self, maybe_async):
        self.write("shop/tasks.py", SIGNALS.format(maybe_async=maybe_async))
        [job] = self.shell("say(stubborn.enqueue().id)")
        self.work(3, "--backoff=0.01")
        tries = [["RUNNING", 1], ["READY", 1], ["RUNNING", 2], ["FAILED", 2, "KeyError"], ["RUNNING", 3]]
        heard = [["READY", 0], *tries, ["SUCCESSFUL", 3]]
        self.assertEqual(self.names("signal"), [["Backend", *each] for each in heard])
        self.assertEqual({event["id"] for event in self.events("signal")}, {job})

    def test_the_context_and_the_signals_follow_each_try(self):
        self.assert_signals("")

    def test_so_they_do_for_an_async_task(self):
        self.assert_signals("async ")

    def test_a_postponed_task_keeps_its_id_and_its_try(self):
        self.write(
            "shop/tasks.py",
            """
            @task(queue_name=QUEUE, takes_context=True)
            def patient(context, seen=[]):
                note("ran", name=[context.task_result.id, context.attempt])
                seen.append(1)
                if len(seen) == 1:
                    raise Postpone(after=0.1)
            """,
        )
        [job] = self.shell("say(patient.enqueue().id)")
        self.start("--tries=1", target=TARGET)
        self.wait(lambda: len(self.names("ran")) == 2, "the second run")
        self.assertEqual(self.names("ran"), [[job, 1]] * 2)

    def test_neither_a_receiver_nor_a_return_value_fails_a_finished_task(self):
        self.write(
            "shop/tasks.py",
            """
            from django.tasks.signals import task_finished

            task_finished.connect(lambda **more: 1 / 0, weak=False)

            @task(queue_name=QUEUE)
            def odd():
                return object()
            """,
        )
        self.shell("odd.enqueue()")
        self.work(1)
        self.assertEqual((self.depth()["pending"], self.errors()), (0, []))

    def test_an_async_task_that_overruns_is_cancelled_and_plain_ones_go_on(self):
        self.write("shop/tasks.py", "@task(queue_name=QUEUE)\nasync def slow():\n    await asyncio.sleep(60)")
        self.shell("in_partition(slow, 'a').enqueue(), in_partition(ship, 'a').enqueue('next')")
        self.work(2, "--timeout=0.5", "--tries=1")
        self.assertEqual(self.names("ran"), ["next"])
        self.assertIn("timed out", "".join(self.errors()))

    def test_a_task_can_enqueue_another_on_the_workers_own_connection(self):
        self.write("shop/tasks.py", "@task(queue_name=QUEUE)\ndef first():\n    ship.enqueue('second')")
        self.shell("first.enqueue()")
        self.work(2)
        self.assertEqual(self.names("ran"), ["second"])


class FindingTests(DjangoCase):
    def test_tasks_of_views_of_imports_and_of_another_backend_are_found(self):
        self.configure(IMPORTS=["shop.more"])
        self.write("shop/settings.py", "ROOT_URLCONF = 'shop.views'\n")
        self.write(
            "shop/settings.py", "TASKS['now'] = {'BACKEND': 'django.tasks.backends.dummy.DummyBackend'}"
        )
        source = "from shop.tasks import *\n@task({})\ndef {name}():\n    note('ran', name={name!r})\n"
        self.write("shop/views.py", source.format("", name="view"))
        self.write(
            "shop/more.py", source.format("", name="more") + source.format("backend='now'", name="other")
        )
        self.shell("""
            from shop.more import more, other
            from shop.views import view

            for each in (more, other, view):
                in_partition(each, "a").using(backend="default", queue_name=QUEUE).enqueue()
        """)
        self.work(3)
        self.assertEqual(self.names("ran"), ["more", "other", "view"])

    def test_a_path_that_is_no_known_task_is_neither_imported_nor_called(self):
        self.write("shop/unused.py", "from shop.tasks import *\nopen('touched', 'w')")
        paths = ["shop.unused.ship", "os.mkdir", "shop.tasks.note", "shop.tasks.ship.func", ""]
        self.broker.push(self.queue, list(map(payload, paths)))
        self.work(2 * len(paths), "--tries=2", "--backoff=0.01")  # A new release might know them.
        self.assertEqual(["there is no task" in error for error in self.errors()], [True] * len(paths))
        self.assertEqual((self.events("touched"), (self.home / "touched").exists()), ([], False))

    def test_a_job_that_is_no_task_is_given_up_at_once(self):
        others = [[1], {"task": "shop.tasks.ship"}, {**payload("shop.tasks.ship"), "args": "ab"}]
        self.broker.push(self.queue, others)
        self.work(len(others))
        self.assertEqual(self.errors(), ["GiveUp: this job was not enqueued as a Django task"] * len(others))

    def test_a_worker_without_settings_or_with_a_broken_tasks_module_says_so(self):
        self.assert_exits(self.start(target=TARGET, DJANGO_SETTINGS_MODULE=""), 1)
        self.assertIn("DJANGO_SETTINGS_MODULE", self.read("log"))
        self.write("shop/tasks.py", "import a_missing_library")
        self.assert_exits(self.start(target=TARGET), 1)
        self.assertIn("a_missing_library", self.read("log"))
