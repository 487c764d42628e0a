import json

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker import kv
from queen.supervisor.broker.http import Answer, Unanswered
from tests.broker.kv_store import Store

PUT = kv.put("space", "key", {"a": 1}, 30)
DELETE = kv.delete("space", "key")
LIST = kv.get_prefix("space", "", 4, keys_only=False)


def answer(*results):
    return Answer(200, json.dumps({"results": results}).encode())


class AnswerTests(SynchronousTestCase):
    def test_a_value_is_written_listed_and_deleted(self):
        store = Store()
        _, listed = self.successResultOf(kv.call(store, [PUT, LIST]))
        self.assertEqual(
            [(row.key, json.loads(bytes(row.value))) for row in listed.rows], [("key", {"a": 1})]
        )
        _, listed = self.successResultOf(kv.call(store, [DELETE, LIST]))
        self.assertEqual(listed.rows, [])

    def test_deleting_what_has_expired_is_no_failure(self):
        self.assertEqual(kv.parse_results([DELETE], answer({"applied": False})), [kv.Result(applied=False)])

    def test_an_answer_that_does_not_confirm_every_operation_is_a_failure(self):
        for operations, given, cause in [
            ([PUT], answer({"applied": False}), "a write was not applied"),
            ([PUT], answer({}), "a write was not applied"),
            ([LIST], answer({"truncated": False}), "a listing has no rows"),
            ([PUT, LIST], answer({"applied": True}), "an answer that does not match the request"),
            ([LIST], answer({"rows": [{"key": 7}]}), "a malformed answer"),
            ([PUT], Answer(200, b"<html>"), "a malformed answer"),
            ([PUT], Answer(403, b"{}"), "HTTP 403, the token may not do this"),
            ([PUT], Answer(429, b"{}"), "HTTP 429, rate limited"),
        ]:
            self.assertEqual(str(self.assertRaises(Unanswered, kv.parse_results, operations, given)), cause)


class PagingTests(SynchronousTestCase):
    def listed(self, keys, most=100, *group_of):
        self.store = Store()
        self.store.apply(*(kv.put("space", key, 1, 30) for key in keys))
        [first] = self.successResultOf(kv.call(self.store, [LIST]))
        rows = self.successResultOf(kv.remaining_rows(self.store, LIST, first, 4, most, *group_of))
        return [row.key for row in rows]

    def test_every_row_comes_once(self):
        self.assertEqual(self.listed("abcdefghijk"), list("abcdefghijk"))

    def test_a_long_listing_is_cut_short(self):
        self.assertEqual(self.listed("abcdefghijklmnop", 7), list("abcdefg"))

    def test_a_page_longer_than_was_asked_for_is_cut(self):
        first = kv.Result(rows=[kv.Row(key) for key in "abcdefgh"])
        rows = self.successResultOf(kv.remaining_rows(Store(), LIST, first, 4, 100))
        self.assertEqual([row.key for row in rows], list("abcd"))

    def test_a_group_that_a_page_cuts_is_read_again_whole(self):
        keys = ["a1", "a2", "a3", "b1", "b2", "b3"]
        self.assertEqual(self.listed(keys, 100, lambda key: key[0]), keys)
        self.assertEqual([call[0].get("after") for call in self.store.calls], [None, "a3"])

    def test_a_group_larger_than_a_page_does_not_stop_the_listing(self):
        keys = [*(f"a{number}" for number in range(9)), "b1"]
        self.assertEqual(self.listed(keys, 100, lambda key: key[0]), keys)
