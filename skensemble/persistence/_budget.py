"""The memory that loading may take: in proportion to the file, whatever the file states."""

_ANY_FILE = 32 * 2**20
# Of the models that `save` writes, ensembles of stumps expand most: about 90 times, as each member
# becomes Python objects, and about 1,000 times if the file is compressed afterwards.
_AN_UNPACKED_BYTE, _A_FILE_BYTE = 200, 2000
_JSON_CONTAINER_BYTES, _JSON_ITEM_BYTES = 200, 64


class Budget:
    """Is told of memory before it is taken, and raises a ValueError once that is too much."""

    def __init__(self, file_bytes: int, unpacked_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._left = _ANY_FILE + min(_AN_UNPACKED_BYTE * unpacked_bytes, _A_FILE_BYTE * file_bytes)

    def take(self, n_bytes: int) -> None:
        self._left -= n_bytes
        if self._left < 0:
            raise ValueError(
                f"It states sizes that are out of proportion to its own {self._file_bytes} bytes."
            )

    def take_json(self, text: bytes) -> None:
        """Allow for the objects that parsing this will make."""
        n_containers = text.count(b"[") + text.count(b"{")
        self.take(n_containers * _JSON_CONTAINER_BYTES + text.count(b",") * _JSON_ITEM_BYTES)
