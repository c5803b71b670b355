import os

from study.scheduling import worker


def test_long_output_keeps_its_start_and_its_end(monkeypatch):
    monkeypatch.setattr(worker, "KEPT_BYTES", 4)
    with worker.captured_output() as printed:
        os.write(1, b"start")
        assert printed() == "start"
        os.write(2, b" and end")
        assert printed() == "star\n[5 bytes are left out]\n end"


def test_output_is_given_back_afterwards(capfd):
    with worker.captured_output():
        os.write(1, b"hidden")
    os.write(1, b"shown")
    assert capfd.readouterr().out == "shown"
