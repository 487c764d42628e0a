<?php

namespace App\Export;

use InvalidArgumentException;

class Check
{
    public const YEAR = 31_536_000;

    public static function that(bool $holds, string $otherwise): void
    {
        if (! $holds) {
            throw new InvalidArgumentException("Invalid Queen supervisor configuration: $otherwise.");
        }
    }

    /** $values with each key of $bounds made a number. Integer bounds ask for an integer. */
    public static function numbers(array $values, array $bounds, string $where = ''): array
    {
        foreach (array_intersect_key($bounds, $values) as $key => [$least, $most]) {
            $number = filter_var($values[$key], is_int($least) ? FILTER_VALIDATE_INT : FILTER_VALIDATE_FLOAT);
            self::that(
                is_numeric($values[$key]) && $number !== false && $least <= $number && $number <= $most,
                "$where$key must be a number from $least to $most, not ".json_encode($values[$key]),
            );
            $values[$key] = $number;
        }

        return $values;
    }
}
