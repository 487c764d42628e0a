"""How long a watch stays away from a crowded broker."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker.room import CALM_SECONDS, Room


class RoomTests(SynchronousTestCase):
    def absence(self, room, now):
        room.record_crowding(now)
        return next(seconds for seconds in range(1000) if room.park_seconds(now + seconds))

    def test_each_return_that_meets_a_crowd_doubles_the_absence_until_there_is_calm(self):
        room, now, absences = Room(lambda: 0), 0, []
        for _ in range(7):
            absences.append(self.absence(room, now))
            now += absences[-1]
        self.assertEqual(absences, [10, 20, 40, 80, 160, 300, 300])
        self.assertEqual(self.absence(room, now + CALM_SECONDS + 1), 10)

    def test_many_slow_reads_of_one_moment_count_once(self):
        room = Room(lambda: 0)
        self.assertEqual([self.absence(room, 0) for _ in range(8)], [10] * 8)

    def test_masters_that_left_together_return_apart(self):
        self.assertEqual([self.absence(Room(lambda c=c: c), 0) for c in (0, 0.5, 1)], [10, 15, 20])
