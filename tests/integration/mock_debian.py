"""Small signed apt repositories, for mirrors on loopback."""

import subprocess

from helpers import deb_of, sha256
from programs import folder_of


class Signer:
    def __init__(self, home):
        home.mkdir(mode=0o700, exist_ok=True)
        self._gpg = [folder_of("gpg") / "gpg", "--homedir", home, "--batch", "--quiet", "--passphrase", ""]
        self._gpg += ["--agent-program", folder_of("gpg") / "gpg-agent"]
        self._run("--quick-generate-key", "Test archive", "ed25519", "sign", "never")
        self.keyring = self._run("--export")
        listing = self._run("--with-colons", "--list-keys").decode()
        self.fingerprint = next(line.split(":")[9] for line in listing.splitlines() if line.startswith("fpr"))

    def _run(self, *words, data=b""):
        return subprocess.run([*self._gpg, *words], input=data, capture_output=True, check=True).stdout

    def sign(self, text):
        return self._run("--clearsign", data=text.encode())

    def stop(self):
        subprocess.run(
            [folder_of("gpg") / "gpg-connect-agent", "--homedir", self._gpg[2], "--no-autostart", "killagent", "/bye"],
            check=True,
        )


def write_suite(root, suite, label, signer, packages, architectures):
    """`packages` maps a name to its dependencies and its files."""
    index = ""
    for name, (depends, files) in packages.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\n" + (f"Depends: {depends}\n" if depends else "")
        data, path = deb_of(files, control), f"pool/main/{name}_1_all.deb"
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
        index += f"{control}Filename: {path}\nSize: {len(data)}\nSHA256: {sha256(data)}\n\n"
    release = (
        f"Origin: {label}\nLabel: {label}\nCodename: {suite}\nComponents: main\n"
        f"Architectures: {' '.join(architectures)}\n"
        "Date: Sat, 01 Jan 2022 00:00:00 UTC\nValid-Until: Sun, 02 Jan 2022 00:00:00 UTC\nSHA256:\n"
    )
    for architecture in architectures:
        path = root / f"dists/{suite}/main/binary-{architecture}/Packages"
        path.parent.mkdir(parents=True)
        path.write_text(index)
        release += f" {sha256(index.encode())} {len(index)} main/binary-{architecture}/Packages\n"
    (root / f"dists/{suite}/InRelease").write_bytes(signer.sign(release))
