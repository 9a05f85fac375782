<?php
// SPDX-License-Identifier: Apache-2.0
// Does what the X-Work header says, so that one route can change its cost.
parse_str($_SERVER["HTTP_X_WORK"] ?? "", $work);
$work += ["tag" => "none", "mb" => 0, "ms" => 0, "cpu" => 0, "keep" => 0];

function note($what)
{
    global $work;
    $line = "$what $work[tag] $work[mb] " . getmypid() . "\n";
    file_put_contents(__DIR__ . "/journal", $line, FILE_APPEND);
}

function cpu_ms()
{
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] * 1000 + $usage["ru_utime.tv_usec"] / 1000;
}

note("start");
$block = str_repeat("x", $work["mb"] << 20);
// PHP keeps the heap of small values for the next request.
for ($i = 0; $i < $work["keep"] << 10; $i++) $kept[] = str_repeat("x", 990);
for ($until = cpu_ms() + $work["cpu"]; cpu_ms() < $until;) md5(str_repeat("x", 99999));
if (isset($work["gate"])) flock(fopen(__DIR__ . "/$work[gate]", "r"), LOCK_SH);
if (isset($work["lock"])) flock($lock = fopen(__DIR__ . "/journal", "r"), LOCK_EX);
if (isset($work["meet"])) {
    while (substr_count(file_get_contents(__DIR__ . "/journal"), "start $work[tag] ") < $work["meet"]) {
        usleep(100000);
    }
}
usleep($work["ms"] * 1000);
if (isset($work["call"])) {
    $context = stream_context_create([
        "http" => ["timeout" => $work["patience"] ?? 5, "header" => "Host: localhost\r\nX-Work: $work[inner]"],
        "socket" => ["bindto" => ($work["from"] ?? "0") . ":0"],
    ]);
    if (@file_get_contents($work["call"], false, $context) === false) http_response_code(504);
}
// Noted first: once the block is freed, the next request may start.
note("end");
unset($block);
