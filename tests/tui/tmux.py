"""A real terminal for the real command: a tmux server of the test's own."""

import shlex
import subprocess
import time


class Tmux:
    def __init__(self, socket, cwd, environment=None):
        self._command = ["tmux", "-u", "-S", str(socket), "-f", "/dev/null"]
        self._cwd, self._environment = cwd, environment

    def __call__(self, *arguments, text=None):
        done = subprocess.run(
            [*self._command, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            cwd=self._cwd,
            env=self._environment,
            input=text or "",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def open(self, width=80, height=30):
        """Start a shell, whose prompt is `ready%`."""
        shell = "env PS1='ready% ' HISTFILE= bash --norc --noprofile"
        self("new-session", "-d", "-x", width, "-y", height, shell)
        self.wait_for("ready%")

    def close(self):
        subprocess.run([*self._command, "kill-server"], capture_output=True)

    def run(self, *words):
        self.send(f"clear; {shlex.join(map(str, words))}; echo exit=$?")

    def type(self, text):
        self("send-keys", "-l", "--", text)

    def press(self, *keys):
        self("send-keys", *keys)

    def send(self, text):
        self.type(text)
        self.press("Enter")

    def paste(self, text):
        self("load-buffer", "-", text=text)
        self("paste-buffer", "-p")

    def screen(self, *flags):
        return self("capture-pane", "-p", *flags)

    def history(self):
        """The scrollback and the screen."""
        return self.screen("-S", "-")

    def wait_for(self, text, seconds=40):
        return self.wait_until(lambda screen: text in screen, repr(text), seconds)

    def wait_until_gone(self, text):
        return self.wait_until(lambda screen: text not in screen, f"the end of {text!r}")

    def wait_until(self, holds, what="it", seconds=40):
        deadline = time.monotonic() + seconds
        while not holds(screen := self.screen()):
            assert time.monotonic() < deadline, f"Never saw {what}:\n{screen}"
            time.sleep(0.03)
        return screen

    def choose(self, label):
        """Pick that line of the dialog, once it takes answers."""
        screen = self.wait_until(lambda s: label in s and "enter accept" in s, repr(label))
        rows = [line for line in screen.rpartition("╭")[2].splitlines() if line.startswith("│")]
        here = next(n for n, row in enumerate(rows) if row.startswith("│ ❯"))
        there = max(n for n, row in enumerate(rows) if label in row)
        self.press(*["Down" if there > here else "Up"] * abs(there - here), "Enter")
