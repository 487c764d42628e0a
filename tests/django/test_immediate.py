"""An application's unit tests, under Django's own backends."""

from tests.django.case import DjangoCase

BACKENDS = "django.tasks.backends"


class UnitTestTests(DjangoCase):
    def test_current_job_works_in_each_task_and_nowhere_else(self):
        self.configure(f"{BACKENDS}.immediate.ImmediateBackend")
        self.write(
            "shop/tasks.py",
            """
            @task
            def outer():
                in_partition(ship, "a").enqueue("inner"), mail.enqueue("async")
                job = current_job()
                return [job.name, job.queue, job.attempt, job.stopping, job.age < 60]

            @task
            def failing():
                raise Retry(after=current_job().attempt)

            from queen.supervisor.django import in_partition
            """,
        )
        value, error, outside = self.shell("""
            say(outer.enqueue().return_value)
            say(failing.enqueue().errors[0].exception_class.__name__)
            say(error_of(current_job))
        """)
        self.assertEqual((value, error), (["shop.tasks.outer", "default", 1, False, True], "Retry"))
        self.assertIn("LookupError", outside)
        inner, of_async = self.events("ran")
        self.assertEqual([inner["kind"], inner["partition"]], ["shop.tasks.ship", "a"])
        self.assertEqual(of_async["kind"], "shop.tasks.mail")

    def test_the_dummy_backend_records_a_named_partition_and_settings_may_import_the_hooks(self):
        self.configure(f"{BACKENDS}.dummy.DummyBackend")
        self.write("shop/settings.py", "from queen.supervisor.worker import on_start")
        self.assertEqual(self.shell("say(in_partition(ship, 'a').enqueue(1).task.partition)"), ["a"])
