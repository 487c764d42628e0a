<?php

return ['default' => 'main', 'connections' => ['main' => app('settings')['database']]];
