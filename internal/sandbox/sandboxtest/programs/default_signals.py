"""Fails if a signal was inherited as ignored or blocked."""

import signal

assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
ignored = {
    number
    for number in signal.valid_signals()
    if signal.getsignal(number) == signal.SIG_IGN
}
# Python ignores these two itself.
assert ignored <= {signal.SIGPIPE, signal.SIGXFSZ}, ignored
