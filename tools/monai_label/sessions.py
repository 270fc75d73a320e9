"""Label's sessions of uploaded files, kept inside their own folder."""

from typing import Any

from lesionkit.errors import UserError
from monailabel.utils.sessions import SessionInfo, Sessions

from tools.monai_label.places import plain


class ConfinedSessions(Sessions):
    def get_session(self, session_id: str, *args: Any, **kwargs: Any) -> SessionInfo | None:
        return super().get_session(plain("A session's id", session_id), *args, **kwargs)

    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False) -> tuple[str, SessionInfo]:
        # Label unpacks a tar as it is, with its links and its paths to other folders.
        if uncompress and not data_file.endswith(".zip"):
            raise UserError("Only a single .zip file can be uncompressed.")
        return super().add_session(data_file, expiry, uncompress)
