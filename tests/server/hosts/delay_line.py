"""Returns each frame of a TAP device after a delay, or loses it: DEVICE SECONDS LOSS."""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque

_TUNSETIFF, _IFF_TAP, _IFF_NO_PI = 0x400454CA, 0x2, 0x1000


def run(device, seconds, loss):
    tap, held, chance = os.open("/dev/net/tun", os.O_RDWR), deque(), random.Random(0)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", device.encode(), _IFF_TAP | _IFF_NO_PI))
    print("ready", flush=True)
    while True:
        wait = max(held[0][0] - time.monotonic(), 0) if held else None
        if select.select([tap], [], [], wait)[0]:
            frame = os.read(tap, 1 << 16)
            if chance.random() >= loss:
                held.append((time.monotonic() + seconds, frame))
        while held and held[0][0] <= time.monotonic():
            os.write(tap, held.popleft()[1])


if __name__ == "__main__":
    run(sys.argv[1], *map(float, sys.argv[2:]))
