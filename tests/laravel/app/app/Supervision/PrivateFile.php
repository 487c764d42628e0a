<?php

namespace App\Supervision;

/** Files for the master: mode 0600, and never seen half written. Failing to write one stops no worker. */
class PrivateFile
{
    public static function replace(string $path, string $content, string $temporarySuffix = '.tmp'): void
    {
        $temporary = $path.$temporarySuffix;
        @file_put_contents($temporary, $content) && @chmod($temporary, 0600) && @rename($temporary, $path);
    }

    /** This worker's file in the exits directory, or null outside the supervisor. */
    public static function amongExits(string $suffix = ''): ?string
    {
        $directory = getenv('QUEEN_SUPERVISOR_EXITS_DIR');

        return $directory ? $directory.'/'.getmypid().$suffix : null;
    }
}
