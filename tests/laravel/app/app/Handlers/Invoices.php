<?php

namespace App\Handlers;

/** A second handler, to tell one queue's from another's. */
class Invoices extends Orders
{
}
