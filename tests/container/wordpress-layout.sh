#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# Gives a minimal Debian the tools and the httpd of the official wordpress image,
# which is php:apache with more modules. Those images compile PHP and download
# WordPress. Here Debian's mod_php and a one-line index.php stand in.
set -eu

apt-get update
apt-get install -y --no-install-recommends apache2 libapache2-mod-php \
    autoconf ca-certificates curl dpkg-dev file g++ gcc libc-dev make pkg-config
apt-get clean
rm -rf /var/lib/apt/lists/* /var/www/html/*

ln -sf /dev/stderr /var/log/apache2/error.log
ln -sf /dev/stdout /var/log/apache2/access.log
ln -sf /dev/stdout /var/log/apache2/other_vhosts_access.log

cat >/usr/local/bin/apache2-foreground <<'END'
#!/bin/sh
. /etc/apache2/envvars
mkdir -p "$APACHE_RUN_DIR"
rm -f "$APACHE_PID_FILE"
exec apache2 -DFOREGROUND "$@"
END
chmod 755 /usr/local/bin/apache2-foreground

a2enmod expires remoteip rewrite
cat >/etc/apache2/conf-enabled/image.conf <<'END'
<Directory /var/www/>
    AllowOverride All
</Directory>
RemoteIPHeader X-Forwarded-For
RemoteIPInternalProxy 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16 127.0.0.0/8
END

echo '<?php echo "a ", "post";' >/var/www/html/index.php
cat >/var/www/html/.htaccess <<'END'
RewriteEngine On
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule . /index.php [L]
END
