"""A drip of dead jobs is summed up, and a surge is not kept waiting, over random mixes."""

import random
from collections import Counter

from twisted.trial.unittest import SynchronousTestCase

from tests.history.statuses import Watch, assessed, kind, trouble

SHARES = {"Order": 40, "Mail": 25, "Partner": 15, "Image": 10, "Stock": 9, "Report": 1}
HOUR, STEP = 3600, 2
QUIET = assessed(default={})


class Shop:
    """One job in a hundred is bad. No kind is ever in trouble, as when sound jobs come between bad ones."""

    def __init__(self, seed, rate=None):
        self.chance, self.watch, self.now = random.Random(seed), Watch(), 0
        self.rate = rate or self.chance.uniform(2, 5)
        self.weights = [share * self.chance.uniform(0.5, 2) for share in SHARES.values()]
        self.succeeded, self.dead, self.deaths = Counter(), Counter(), []

    def trade(self, seconds, **bad_shares):
        for now in range(self.now, self.now + seconds, STEP):
            jobs = int(self.rate * STEP + self.chance.random())
            for name in self.chance.choices(list(SHARES), self.weights, k=jobs):
                dies = self.chance.random() < bad_shares.get(name, 0.01)
                (self.dead if dies else self.succeeded)[name] += 1
                self.deaths += [(now, name)] * dies
            kinds = [kind(name, succeeded=self.succeeded[name], dead=self.dead[name]) for name in SHARES]
            self.watch.see(QUIET | {"pool_status": [QUIET["pool_status"][0] | {"kinds": kinds}]}, now)
        self.now += seconds
        return self

    def told(self, code):
        return [(at, change.event) for at, change in self.watch.news if change.event.code == code]


class DeathTests(SynchronousTestCase):
    def test_a_good_day_has_a_message_an_hour_and_every_death_is_in_one(self):
        shops = [Shop(seed).trade(4 * HOUR) for seed in range(4)]
        for shop in shops:
            self.assertLessEqual(shop.told("jobs_dead")[0][0], shop.deaths[0][0] + 6)
            self.assertEqual(len(shop.watch.news), 4)
            summed = Counter()
            for event in shop.watch.stored("jobs_dead"):
                summed.update({cost.name: cost.dead for cost in event.costs})
            self.assertEqual(summed, shop.dead)

    def test_a_busy_good_day_has_no_more(self):
        self.assertEqual(len(Shop(1, rate=200).trade(HOUR // 2).watch.news), 1)

    def test_one_tenants_dying_jobs_do_not_wait_for_the_sum(self):
        in_time = 0
        for seed in range(30):
            shop = Shop(seed).trade(600)
            name, before = shop.chance.choice(["Order", "Mail"]), len(shop.deaths)
            shop.trade(300, **{name: shop.chance.uniform(0.4, 0.8)}).trade(600)
            deaths = [at for at, each in shop.deaths[before:] if each == name]
            [at] = [at for at, event in shop.told("jobs_dying") if event.job == name]
            self.assertLessEqual(at, deaths[6], seed)
            in_time += at <= deaths[2] + 15
            [stored] = [event for event in shop.watch.stored("jobs_dying") if event.job == name]
            died = sum(each == name and 600 <= at < 900 for at, each in shop.deaths)
            self.assertLessEqual(abs(stored.costs[0].dead - died), 5, seed)
            self.assertLess(abs(stored.ended - stored.began - 300), 150, seed)
        # A rare kind's deaths may come too slowly to be told from chance that soon.
        self.assertGreaterEqual(in_time, 28)

    def test_a_kind_of_which_many_always_die_becomes_usual_and_a_surge_does_not(self):
        usual = Shop(1).trade(4 * HOUR, Mail=0.2)
        self.assertEqual(
            {at < 2 * HOUR for at, event in usual.told("jobs_dying") if event.job == "Mail"}, {True}
        )
        twice = Shop(2).trade(600, Mail=0.6).trade(HOUR).trade(60, Mail=0.6)
        self.assertEqual(len(twice.told("jobs_dying")), 2)

    def test_jobs_that_die_after_they_were_only_put_back_are_told_at_once(self):
        def status_at(t):
            dead = 5 * max(0, t - 100)
            partner = kind(
                "Partner", put_back=t, dead=dead, trouble=trouble(50, "put_back") if t > 60 else None
            )
            return assessed(default={"kinds": [kind("Order", dead=1), partner]})

        told = [(at, change.event.code) for at, change in Watch().follow(status_at, 200).news]
        self.assertEqual(told, [(5, "jobs_dead"), (61, "jobs_put_back"), (101, "jobs_dying")])

    def test_the_next_master_sends_the_sum_that_was_due(self):
        shop, successor = Shop(3).trade(900), Watch()
        [event] = shop.watch.incidents.ongoing()
        successor.incidents.recall([event], 900, 900)
        [(at, change)] = successor.follow(lambda t: QUIET, 2 * HOUR, start=900, step=10).news
        self.assertEqual((change.event.costs, change.event.unsettled), (event.costs, False))
        self.assertLessEqual(at, event.began + HOUR + 10)
