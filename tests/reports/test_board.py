import json
import subprocess
import sys
import urllib.request

import numpy as np
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_one_run_for_each_condition_with_its_summaries(small_run):
    folder = small_run.path / "tensorboard"
    assert {path.name for path in folder.iterdir()} == set(small_run.settings)
    events = EventAccumulator(str(folder / "gru")).Reload()

    def scalar(tag):
        points = events.Scalars(tag)
        assert [p.step for p in points] == sorted({p.step for p in points})
        return {point.step: point.value for point in points}

    losses = np.sort(small_run.curves.query("condition == 'gru' and epoch == 20")["loss"])
    quartiles = [scalar(f"loss/{q}")[20] for q in ("lower_quartile", "median", "upper_quartile")]
    assert quartiles == losses[[5, 11, 17]].tolist()
    times = small_run.results.query("condition == 'gru'")["epochs_to_solved"].fillna(999)
    assert scalar("share/solved")[110] == pytest.approx((times <= 110).mean())
    assert set(scalar("units/median").values()) == {7}


def test_the_board_command_shows_every_condition_in_a_browser(small_run, browser):
    command = [sys.executable, "-m", "slotlab", "board", small_run.path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[3]
            page = browser.new_page()
            page.goto(url + "#scalars")
            for _ in range(100):  # it reads the files in the background
                with urllib.request.urlopen(url + "data/runs") as reply:
                    if len(json.load(reply)) == 4:
                        break
                page.wait_for_timeout(200)
            page.goto("about:blank")
            page.goto(url + "#hparams")
            table = page.locator("tf-hparams-table-view")
            for text in [*small_run.settings, "model.kind", "share/solved"]:
                table.get_by_text(text).first.wait_for()
            for key in {key for settings in small_run.settings.values() for key in settings}:
                page.locator("tf-hparams-query-pane").get_by_text(key).first.wait_for()
            process = psutil.Process(server.pid)
            sockets = [c for p in (process, *process.children()) for c in p.net_connections("inet")]
        finally:
            server.terminate()
    assert {socket.laddr.ip for socket in sockets} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
