import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from tiletune.model import PathLike, TiletuneError


@dataclass(frozen=True)
class Access:
    """The files for TLS and the token. Each defaults to a variable, such as TILETUNE_TLS_CA."""

    tls_ca: PathLike | None = None
    tls_cert: PathLike | None = None
    tls_key: PathLike | None = None
    token_file: PathLike | None = None


def load_access(access: Access) -> tuple[ssl.SSLContext | None, str]:
    """The settings for TLS, if it is wanted, and the token."""
    ca, certificate, key, token_file = (
        getattr(access, name) or os.environ.get(f"TILETUNE_{name.upper()}")
        for name in ("tls_ca", "tls_cert", "tls_key", "token_file")
    )
    if bool(certificate) != bool(key):
        raise TiletuneError("INVALID_ARGUMENT", "tls_cert and tls_key need each other")
    token = Path(token_file).read_text(encoding="utf-8-sig").strip() if token_file else ""
    if not (token.isascii() and token.isprintable()):
        raise TiletuneError("INVALID_ARGUMENT", f"{token_file} must hold one line of ASCII")
    if not ca and not certificate:
        return None, token
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.set_alpn_protocols(["h2"])
    tls.load_verify_locations(ca) if ca else tls.load_default_certs()
    if certificate:
        tls.load_cert_chain(certificate, key)
    return tls, token
