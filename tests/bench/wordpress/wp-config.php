<?php
// SPDX-License-Identifier: Apache-2.0
// In place of Debian's, which reads /etc/wordpress.

define('DB_NAME', 'wordpress');
define('DB_USER', 'wordpress');
define('DB_PASSWORD', trim(file_get_contents(dirname(__DIR__) . '/password')));
define('DB_HOST', 'localhost:' . dirname(__DIR__) . '/database/socket');
define('WP_DEFAULT_THEME', 'twentytwentythree');

// WordPress makes no request of its own.
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);

$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
