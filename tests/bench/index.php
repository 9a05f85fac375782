<?php
// SPDX-License-Identifier: Apache-2.0
// A front controller for any URL. As on a real site, no parameter gives its cost away.

const COSTS_MS = [
    'hung.test/' => 20000,
    'wc-ajax=add_to_cart' => 2000,
    'filter_' => 1000,
    'Special:' => 1000,
    '/articles/' => 500,
    '?s=' => 500,
    '/staff/' => 50,
    '/' => 150,
];

foreach (COSTS_MS as $part => $ms) {
    if (str_contains("$_SERVER[HTTP_HOST]$_SERVER[REQUEST_URI]", $part)) {
        // The signal of a graceful restart would cut a usleep short.
        time_sleep_until(microtime(true) + $ms / 1000);
        break;
    }
}
echo str_repeat('x', 20000);
