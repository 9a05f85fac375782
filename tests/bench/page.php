<?php
// SPDX-License-Identifier: Apache-2.0
// A page that holds `mb` megabytes for `ms` milliseconds, or `grown_mb` while
// there is a file called "grown" beside it.

$size = file_exists(__DIR__ . '/grown') ? 'grown_mb' : 'mb';

// In small pieces, as an application allocates. PHP keeps those for the next
// request, where it would give one large block straight back.
$pieces = [];
for ($i = 0; $i < 64 * (int) ($_GET[$size] ?? 0); $i++) {
    $pieces[] = str_repeat('x', 16000);
}
usleep(1000 * (int) $_GET['ms']);
echo str_repeat('x', 20000);
