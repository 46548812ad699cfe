#!/bin/sh
# Makes a flat Debian repository in ./repository. The package greet depends on greet-data, and adds an account.
set -eu
mkdir -p repository greet/DEBIAN greet/usr/bin greet-data/DEBIAN greet-data/usr/share/greet
echo hello >greet-data/usr/share/greet/text
printf '#!/bin/sh\ncat /usr/share/greet/text\n' >greet/usr/bin/greet
printf '#!/bin/sh\nuseradd -r greeter && chown greeter: /usr/bin/greet && chmod 2755 /usr/bin/greet\n' >greet/DEBIAN/postinst
chmod 755 greet/usr/bin/greet greet/DEBIAN/postinst
echo 'Depends: greet-data' >greet/DEBIAN/control
for name in greet greet-data; do
	printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.com>\nDescription: greets\n' $name >>$name/DEBIAN/control
	deb=repository/$name.deb
	dpkg-deb --root-owner-group -b $name $deb >/dev/null
	cat $name/DEBIAN/control
	printf 'Filename: %s.deb\nSize: %s\nSHA256: %s\n\n' $name "$(wc -c <$deb)" "$(sha256sum <$deb | cut -c-64)"
done >repository/Packages
