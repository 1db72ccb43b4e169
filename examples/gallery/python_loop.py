"""A signal is rectified and smoothed one element at a time."""

import sys

import laptime
import numpy as np

FIXED = "--fixed" in sys.argv

signal = np.random.default_rng(0).normal(size=3_000_000)

with laptime.lap("analyse"):
    if FIXED:
        envelope = (np.abs(signal[1:]) + np.abs(signal[:-1])) / 2
    else:
        envelope = np.empty(len(signal) - 1)
        for index in range(len(envelope)):
            envelope[index] = (abs(signal[index + 1]) + abs(signal[index])) / 2
    spectrum = np.abs(np.fft.rfft(envelope, 1 << 23))
    print("strongest frequency:", spectrum[1:].argmax() + 1)
