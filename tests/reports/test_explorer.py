import socket
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from bayesgauge.explorer.lesson import Lesson


@pytest.mark.long
def test_moving_a_slider_shows_the_librarys_numbers(page):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "bayesgauge", "explore", "--headless", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            page.goto(f"http://127.0.0.1:{port}")

            def shows(name, value):
                expect(page.locator(f"#{name}")).to_have_text(f"{value:.5g}", timeout=120_000)

            model = Lesson(10).model
            shows("log-g", model.log_joint([1.0, 1.0]))
            page.get_by_role("slider").first.press("ArrowRight")
            shows("log-g", model.log_joint([1.1, 1.0]))
            shows("slope", -1.1)
            page.get_by_role("slider").last.press("ArrowRight")
            shows("log-g", Lesson(30).model.log_joint([1.1, 1.0]))
        finally:
            server.terminate()


def test_draws_are_drawn_on_request():
    _, weights, _ = Lesson(10).figure([0.0, 0.0], with_draws=True).axes
    assert {"metropolis", "laplace", "mode", "mean", "current w"} <= set(
        weights.get_legend_handles_labels()[1]
    )
