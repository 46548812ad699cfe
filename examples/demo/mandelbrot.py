"""Draws the Mandelbrot set, and says where it did."""

import getpass
import os
import socket

WIDTH, HEIGHT = 72, 21
SHADES = "  ..,,::;;==++**%%##@"


def shade(c):
    z = 0
    for character in SHADES:
        z = z * z + c
        if abs(z) > 2:
            return character
    return SHADES[-1]


for row in range(HEIGHT):
    y = 2.3 * row / (HEIGHT - 1) - 1.15
    points = (complex(3 * column / WIDTH - 2.2, y) for column in range(WIDTH))
    print("".join(map(shade, points)).rstrip())

print(f"\nDrawn by {getpass.getuser()}@{socket.gethostname()} in {os.getcwd()}")
