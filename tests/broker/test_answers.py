"""No answer can make the master build values that it has no use for."""

import msgspec
from msgspec import inspect
from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker import depth, kv, remote_status, watch
from queen.supervisor.broker.answers import decode_batch
from queen.supervisor.broker.http import Answer, Unanswered


def leaves(shape):
    match shape:
        case inspect.StructType():
            return [leaf for field in shape.fields for leaf in leaves(field.type)]
        case inspect.UnionType():
            return [leaf for each in shape.types for leaf in leaves(each)]
        case inspect.CollectionType():
            return leaves(shape.item_type)
        case inspect.DictType():
            return leaves(shape.value_type)
    return [shape]


class AnswerTests(SynchronousTestCase):
    def test_no_shape_takes_any_value(self):
        for module in (depth, kv, remote_status, watch):
            shapes = [each for each in vars(module).values() if isinstance(each, type(msgspec.Struct))]
            self.assertTrue(shapes)
            for shape in shapes:
                self.assertNotIn(inspect.AnyType(), leaves(inspect.type_info(shape)), shape)

    def test_a_batch_is_refused_at_its_first_item_too_many(self):
        built = []

        class Item(msgspec.Struct):
            def __post_init__(self):
                built.append(self)

        answer = Answer(200, msgspec.json.encode({"items": [{}] * 1000}))
        refusal = self.assertRaises(Unanswered, decode_batch, answer, "items", Item, 2)
        self.assertEqual((str(refusal), len(built)), ("an answer that does not match the request", 2))
        self.assertEqual(len(decode_batch(answer, "items", Item, 1000)), 1000)
