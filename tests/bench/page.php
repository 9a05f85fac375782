<?php
// SPDX-License-Identifier: Apache-2.0
// A page that holds `mb` megabytes while it does `work` rounds of computing,
// waits `ms` milliseconds, and fetches the path `call` from its own site.

ini_set('memory_limit', '-1');

// In small pieces, as an application allocates. PHP keeps those for the next
// request, where it would give one large block straight back.
$pieces = [];
for ($i = 0; $i < 64 * (int) ($_GET['mb'] ?? 0); $i++) {
    $pieces[] = str_repeat('x', 16000);
}
for ($i = 0; $i < 1000 * (int) ($_GET['work'] ?? 0); $i++) {
    md5((string) $i);
}
usleep(1000 * (int) ($_GET['ms'] ?? 0));
if (isset($_GET['call'])) {
    $context = stream_context_create([
        'http' => ['timeout' => 5],
        'ssl' => ['verify_peer' => false, 'verify_peer_name' => false],
    ]);
    $url = "https://$_SERVER[SERVER_ADDR]:$_SERVER[SERVER_PORT]$_GET[call]";
    if (!@file_get_contents($url, false, $context)) {
        http_response_code(504);
    }
}
echo str_repeat('x', 20000);
