//! The emulator, kernel and userland of the guest, unpacked from Debian's packages.
//!
//! Nothing is installed: that could remove other packages, or run a bootloader's scripts on this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bench_support::workspace::{output, run};

const USERLAND: &str = "busybox-static bash coreutils grep sed mawk util-linux mount numactl nfs-kernel-server \
    e2fsprogs dosfstools libgcc-s1";
/// The guest's files live in its RAM, so these are left out.
const UNUSED: &str = "usr/share/doc usr/share/locale usr/share/man usr/share/perl* usr/lib/python3* boot \
    lib/modules/*/kernel/sound lib/modules/*/kernel/drivers/[!bv]* lib/modules/*/kernel/net/[!cds]*";

pub struct Image {
    folder: PathBuf,
}

impl Image {
    /// Makes it in `folder`, unless it is there.
    pub fn prepare(folder: PathBuf) -> Result<Self> {
        let image = Self { folder };
        let stamp = image.folder.join("packages.txt");
        if fs::read_to_string(&stamp).is_ok_and(|packages| packages == USERLAND) {
            return Ok(image);
        }
        eprintln!("fetching the emulator and its system into {}", image.folder.display());
        let needs = output(Command::new("apt-cache").args(["depends", "linux-image-amd64"]))?;
        let kernel = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let kernel = kernel.context("apt knows no kernel; run `apt-get update`")?;

        image.unpack("emulator", "qemu-system-x86")?;
        let root = image.unpack("root", USERLAND)?;
        // The kernel's dependencies serve only to install it.
        let script = format!(
            "apt-get download -qq {kernel} && dpkg-deb -x {kernel}_*.deb . && rm {kernel}_*.deb
            mv boot/vmlinuz-* ../kernel && rm -rf {UNUSED} && bin/busybox depmod -b . $(ls lib/modules)"
        );
        run(Command::new("sh").args(["-ec", &script]).current_dir(&root))?;
        fs::write(image.folder.join("root.cpio"), image.archive(&root)?)?;
        fs::write(stamp, USERLAND)?;
        Ok(image)
    }

    /// Unpacks packages, and all that they depend on.
    fn unpack(&self, name: &str, packages: &str) -> Result<PathBuf> {
        let into = self.folder.join(name);
        let _ = fs::remove_dir_all(&into);
        fs::create_dir_all(&into)?;
        let downloads = tempfile::tempdir_in(&self.folder)?;
        fs::create_dir(downloads.path().join("partial"))?;
        let mut fetch = Command::new("apt-get");
        fetch.args(["install", "-qq", "--download-only", "--no-install-recommends"]);
        // Told that nothing is installed, apt fetches every dependency.
        fetch.args(["-o", "Dir::State::status=/dev/null", "-o", "Debug::NoLocking=true"]);
        fetch.args(["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]);
        fetch.arg("-o").arg(format!("Dir::Cache::archives={}", downloads.path().display()));
        run(fetch.args(packages.split_whitespace()))?;
        for entry in fs::read_dir(downloads.path())? {
            let package = entry?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&into))?;
            }
        }
        Ok(into)
    }

    /// A folder as the kernel unpacks it.
    pub fn archive(&self, folder: &Path) -> Result<Vec<u8>> {
        let mut cpio = Command::new("sh");
        cpio.args(["-c", r#"find . | "$0" cpio -o -H newc"#]).arg(self.folder.join("root/bin/busybox"));
        let made = cpio.current_dir(folder).output()?;
        anyhow::ensure!(made.status.success(), "cannot archive {}", folder.display());
        Ok(made.stdout)
    }

    /// The system's own files, as an archive.
    pub fn root(&self) -> PathBuf {
        self.folder.join("root.cpio")
    }

    /// The emulator with its kernel. It runs on the libraries that came with it.
    pub fn emulator(&self) -> Command {
        let within = |path: &str| self.folder.join("emulator").join(path);
        let libraries = ["lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu"].map(within);
        let mut command = Command::new(libraries[0].join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(format!("{}:{}", libraries[0].display(), libraries[1].display()));
        command.arg(within("usr/bin/qemu-system-x86_64")).env("QEMU_MODULE_DIR", libraries[1].join("qemu"));
        command.arg("-L").arg(within("usr/share/qemu")).arg("-L").arg(within("usr/share/seabios"));
        command.arg("-kernel").arg(self.folder.join("kernel"));
        command
    }
}
