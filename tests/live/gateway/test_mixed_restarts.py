# SPDX-License-Identifier: Apache-2.0
"""Pages, forms, downloads and streams queue for a small pool that keeps restarting.

The same seeded visits are made to stock httpd, and answers and logs are compared.
"""

import random
import time
from dataclasses import dataclass, field, replace

import pytest

from support import gateway
from support.client import CHROME, request_bytes
from support.gateway import digest, publish_random, publish_script, runs
from support.parallel import in_parallel
from support.process import wait_for
from support.restarts import (
    EDITION,
    HELPER_ENDED,
    await_end,
    piped_lines,
    piped_log,
    processes,
    restart_as,
)

WORKERS, USERS, VISITS, RESTARTS = 6, 24, 4, 4

# A restart ends the piped logger, which loses the lines of running requests on stock
# too. So it is the file that must have every line.
CONFIG = f"""
    {piped_log("%q %{X-Padding}i")}
    GlobalLog whole.log "%a %m %U%q %>s %B"
    {EDITION.format(0)}
"""
HEADERS = {**CHROME, "X-Padding": "x" * 3000}
SCRIPTS = {
    "page.php": 'note($id); usleep(30000); echo "page $id";',
    "stream.php": """
        note($id);
        for ($i = 0; $i < 6; $i++) { echo "data: $id $i\n\n"; flush(); usleep(50000); }
    """,
    "export.php": "note($id); echo str_repeat($id, 80000);",
}
#: With how often each is asked for.
PATHS = {
    "/page.php": 6,
    "/index.html": 3,
    "/post.php": 3,
    "/file": 2,
    "/stream.php": 1,
    "/export.php": 1,
    "/missing": 1,
}


@dataclass(frozen=True)
class Step:
    id: str
    path: str
    body: bytes | None
    pause_s: float


def plan_user(rng, user):
    """Each visit is the requests of one connection."""

    def step(name):
        [path] = rng.choices(list(PATHS), list(PATHS.values()))
        size = rng.choice([10, 30_000, 200_000])
        body = rng.randbytes(size) if path == "/post.php" else None
        return Step(name, path, body, rng.uniform(0, 0.03))

    return [
        [step(f"u{user}v{visit}s{n}") for n in range(rng.randint(1, 4))]
        for visit in range(VISITS)
    ]


@dataclass
class Play:
    server: gateway.Server
    answers: dict = field(default_factory=dict)
    #: By request: the edition that was in force when it was sent, and that answered.
    editions: dict = field(default_factory=dict)
    edition: int = 0
    resent: int = 0

    def ask(self, client, step):
        in_force = self.edition
        client.send(request_bytes(f"{step.path}?{step.id}", HEADERS, body=step.body))
        response = client.read_head()
        time.sleep(step.pause_s)
        self.answers[step.id] = response.status, digest(client.read_body(response))
        self.editions[step.id] = in_force, int(response.headers["x-edition"])
        return not response.announces_close

    def visit(self, steps, source):
        """Like a browser, it sends again what a used connection did not answer."""
        steps = list(steps)
        while steps:
            with self.server.new_client(source=source, slow_reader=True) as client:
                is_kept = self.ask(client, steps.pop(0))
                while is_kept and steps:
                    time.sleep(steps[0].pause_s)
                    try:
                        is_kept = self.ask(client, steps[0])
                    except ConnectionError:
                        self.resent += 1
                        break
                    steps.pop(0)

    def restart_at(self, counts):
        for count in counts:
            wait_for(lambda n=count: len(self.answers) >= n, "more answers", 60)
            old = processes(self.server)
            restart_as(self.server, self.edition + 1)
            self.edition += 1
        await_end(old)

    def run(self, users, restarts):
        def browse(n):
            if n == len(users):
                return self.restart_at(restarts)
            for steps in users[n]:
                # The last generation has a visit, however late it comes.
                if steps is users[0][-1]:
                    wait_for(lambda: self.edition == len(restarts), "restarts", 120)
                self.visit(steps, f"127.8.0.{n + 1}")
            return None

        in_parallel(browse, range(len(users) + 1))

    def whole_log(self):
        def read():
            lines = (self.server.dir / "whole.log").read_text().splitlines()
            return sorted(lines) if len(lines) >= len(self.answers) else None

        return wait_for(read, "every log line")


@pytest.mark.parametrize(("setup", "seed"), [(gateway.PLAIN, 1), (gateway.TLS, 2)])
def test_answers_and_log_lines_equal_stock_s(serve_held, setup, seed):
    rng = random.Random(seed)
    users = [plan_user(rng, user) for user in range(USERS)]
    total = sum(len(steps) for visits in users for steps in visits)
    restarts = sorted(rng.sample(range(USERS, 2 * total // 3), RESTARTS))

    def start(host):
        server = gateway.start(
            serve_held,
            replace(setup, host=host),
            workers=WORKERS,
            modules=["headers"],
            config=CONFIG,
            logs=HELPER_ENDED,
        )
        for name, code in SCRIPTS.items():
            publish_script(server, name, code)
        publish_random(server, "file", 1_000_000)
        return Play(server)

    stock, ours = start("stock"), start("module")
    in_parallel(lambda play: play.run(users, restarts), [stock, ours])

    assert len(ours.answers) == total
    assert ours.answers == stock.answers
    assert ours.whole_log() == stock.whole_log()
    assert runs(ours.server) == dict.fromkeys(runs(stock.server), 1)
    assert ours.resent == 0
    stale = {name for name, (sent, ran) in ours.editions.items() if ran < sent}
    assert not stale
    last = {f"?{name}" for name, (_, ran) in ours.editions.items() if ran == RESTARTS}
    assert last
    wait_for(
        lambda: last <= {line.split()[0] for line in piped_lines(ours.server)},
        "the last logger to have its generation's lines",
    )
