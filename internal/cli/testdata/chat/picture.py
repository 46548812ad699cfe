class Picture:
    def _repr_png_(self) -> bytes:
        return b"\x89PNG\r\n\x1a\n"


Picture()
