"""What a sandbox sees of the operating system."""

import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path

from pinfold.isolation.paths import scan, walk

FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/sys/devices/system/cpu"),
    *("/nix/store", "/gnu/store", "/run/current-system/sw", "/home/linuxbrew/.linuxbrew"),
)
# What is listed is shown, and not the other way round: /etc holds the secrets of every service,
# and a mask comes off when the host rewrites the file beneath it.
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "timezone", "os-release", "debian_version"),
    *("protocols", "services", "mime.types", "fonts", "gitattributes", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted"),
    *("pki/ca-trust", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("maven/m2.conf", "maven/logging", "R", "php", "mono", "texmf", "clang"),
)
_VERSIONED_ETC = ("java", "ImageMagick-")
SECRETS = (
    *("/usr/etc/npmrc", "/usr/local/etc", "/usr/local/var", "/usr/pip.conf", "/usr/local/pip.conf"),
    *(
        "/usr/lib/node_modules/npm/.npmrc",
        "/usr/local/ssl/private",
        "/etc/ssl/private",
        "/etc/pki/tls/private",
    ),
    *("/home/linuxbrew/.linuxbrew/var", "/home/linuxbrew/.linuxbrew/etc/npmrc"),
)


def settings() -> list[str]:
    """The parts of /etc that programs need in order to run."""
    versioned = [entry.name for entry in scan("/etc") if entry.name.startswith(_VERSIONED_ETC)]
    return [f"/etc/{name}" for name in (*_ETC, *versioned)]


def private_files(folder: Path) -> list[Path]:
    """Those that not everyone may read, such as a key among the certificates."""
    files = (entry for entry in walk(folder) if not entry.is_symlink())
    return [Path(entry) for entry in files if not entry.stat().st_mode & stat.S_IROTH]


def is_reachable(path: Path) -> bool:
    """Root has no power over other users' folders in a sandbox."""
    if os.getuid():
        return True
    return all((s := os.stat(p)).st_uid == 0 or s.st_mode & stat.S_IXOTH for p in path.parents)


def user_name() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return "user"


def own_files(home: Path) -> dict[Path, str]:
    """The files that name users and hosts. The host's may list others, or lack this user."""
    name, uid, gid = user_name(), os.getuid(), os.getgid()
    return {
        Path("/etc/passwd"): f"{name}:x:{uid}:{gid}::{home}:/bin/sh\nnobody:x:65534:65534::/:\n",
        Path("/etc/group"): f"{name}:x:{gid}:\nnogroup:x:65534:\n",
        Path("/etc/hosts"): f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n",
        Path("/etc/nsswitch.conf"): "passwd: files\ngroup: files\nhosts: files\n",
    }
