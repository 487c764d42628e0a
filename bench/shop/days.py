"""The days. Each begins with the light load arriving. Lengths and counts are drawn near those given."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench.shop.mix import KINDS, NEED_THE_DATABASE, USUAL

MORNING = 20
AFTERWARDS = 20
MAIL_OUTAGE = 90
NEWSLETTER = 600


def good(shop):
    shop.wait(120)


def newsletter(shop):
    shop.wait(MORNING)
    with shop.event("mail"):
        shop.burst("mail", NEWSLETTER)
        shop.wait(50)


def mail_outage(shop, hangs=False, in_newsletter=False, deploy=False):
    shop.wait(MORNING)
    if in_newsletter:
        shop.burst("mail", NEWSLETTER)
        shop.wait(2)
    with shop.event("mail", blocks=True), shop.services.mail_down(hangs):
        shop.wait(MAIL_OUTAGE / 3)
        if deploy:
            shop.deploy()
        shop.wait_into_event(MAIL_OUTAGE)
    shop.wait(AFTERWARDS)


def database_outage(shop):
    shop.wait(MORNING)
    with shop.event(*NEED_THE_DATABASE, blocks=True), shop.database_down():
        shop.wait(45)
    shop.wait(AFTERWARDS)


def partner_burst(shop):
    shop.wait(MORNING)
    with shop.event("partner"):
        shop.burst("partner", 300)
        shop.wait(70)


def bad_tenant(shop):
    """Its jobs come in a heap, and then at two a second."""
    kind = shop.mix.chance.choice(["order", "mail"])
    shop.wait(MORNING)
    with shop.event(kind):
        shop.burst(kind, 50, bad_share=1)
        with shop.stream(kind, 0.5, bad_share=1):
            shop.wait(50)
    shop.wait(AFTERWARDS / 2)


def _bad_release(shop, kinds, meanwhile):
    """If it is taken, the operator goes back a while later, whatever was said."""
    with shop.event(*kinds, blocks=True):
        taken = shop.deploy(broken=kinds)
        meanwhile()
        if taken:
            shop.roll_back()
    shop.wait(AFTERWARDS / 2)


def release_breaks_images(shop):
    shop.wait(MORNING * 1.5)
    _bad_release(shop, ["image"], partial(shop.wait_into_event, 60))


def release_breaks_reports(shop):
    """The light load has too few reports for a short day, so more are asked for."""

    def ask_for_reports():
        with shop.stream("report", 6 * shop.mix.scale, bad_share=0):
            shop.wait_into_event(60)

    shop.send(shop.mix.jobs("report", 2, bad_share=0))
    shop.wait(55)
    _bad_release(shop, ["report"], ask_for_reports)


def release_breaks_all(shop):
    """While the queue is empty."""

    def trade_again():
        shop.wait(5)
        shop.trading = True
        shop.wait_into_event(50)

    shop.wait(MORNING)
    shop.trading = False
    shop.settle(45 * shop.mix.scale)
    _bad_release(shop, USUAL, trade_again)


def release_adds_a_kind(shop):
    """The web tier has the release first, and pushes five of the new kind a second."""
    shop.wait(MORNING)
    with shop.event("voucher"), shop.stream("voucher", 0.2, bad_share=0):
        shop.deploy(kinds=KINDS)
        shop.wait_into_event(30)


def master_replaced(shop):
    """During a report, with the pool `spare` paused and jobs waiting for it."""
    shop.command("pause", partial(shop.runner.pause, "spare"))
    shop.wait(MORNING)
    shop.burst("order", 20, bad_share=0, queue="paused")
    shop.send(shop.mix.jobs("report", bad_share=0))
    shop.wait(4)
    with shop.event("report"):
        shop.command("upgrade", shop.runner.replace_master)
        shop.wait(AFTERWARDS)


def image_burst(shop):
    shop.wait(MORNING / 2)
    with shop.event("image"):
        shop.burst("image", 1000)
        shop.wait(165)


class Day(NamedTuple):
    play: Callable
    # Whether something is wrong with the event's kinds, of which people should hear.
    amiss: bool = True
    # Whether a whole pass runs it on the peers too.
    compared: bool = True
    # The longest wait for the last jobs, once no more arrive.
    evening: float = 45
    pools: tuple[str, ...] = ("jobs",)


# The longest come first, so that a pass ends evenly.
DAYS = {
    "images": Day(image_burst, amiss=False, evening=15),
    "mail-refuses": Day(mail_outage),
    "mail-hangs": Day(partial(mail_outage, hangs=True)),
    "newsletter-refuses": Day(partial(mail_outage, in_newsletter=True), evening=90),
    "newsletter-hangs": Day(partial(mail_outage, hangs=True, in_newsletter=True), evening=90),
    "deploy-in-outage": Day(partial(mail_outage, deploy=True), compared=False),
    "good": Day(good, amiss=False),
    "breaks-reports": Day(release_breaks_reports, compared=False, evening=80),
    "breaks-all": Day(release_breaks_all, compared=False),
    "breaks-images": Day(release_breaks_images),
    "partner": Day(partner_burst),
    "database": Day(database_outage),
    "tenant": Day(bad_tenant),
    "newsletter": Day(newsletter, amiss=False, compared=False),
    "replace": Day(master_replaced, amiss=False, compared=False, pools=("jobs", "spare")),
    "new-kind": Day(release_adds_a_kind, amiss=False, compared=False),
}
