<?php
// SPDX-License-Identifier: Apache-2.0
// php install.php DOCROOT URL POSTS: fills the database with /post-0/ and so on.

[, $docroot, $url, $posts] = $argv;
const PHOTOS = 8;

define('WP_INSTALLING', true);
define('WP_SITEURL', $url);
$_SERVER['HTTP_HOST'] = parse_url($url, PHP_URL_HOST);
require "$docroot/wp-load.php";
require ABSPATH . 'wp-admin/includes/upgrade.php';

// Returns the block for a new JPEG of about 25 kB.
function photo(string $name): string
{
    $noise = imagecreatetruecolor(64, 40);
    for ($pixel = 0; $pixel < 64 * 40; $pixel++) {
        imagesetpixel($noise, $pixel % 64, intdiv($pixel, 64), mt_rand(0, 0xffffff));
    }
    imagejpeg(imagescale($noise, 400), WP_CONTENT_DIR . "/$name.jpg");
    $source = content_url("$name.jpg");
    return "<!-- wp:image --><figure class=\"wp-block-image\">"
        . "<img src=\"$source\" alt=\"\"></figure><!-- /wp:image -->";
}

mt_srand(1);
wp_install('Benchmark', 'admin', 'admin@example.org', false, '', wp_generate_password());
$wp_rewrite->set_permalink_structure('/%postname%/');
create_initial_taxonomies();
flush_rewrite_rules(false);

$text = '<!-- wp:paragraph --><p>' . str_repeat('Some words about a photo. ', 20)
    . '</p><!-- /wp:paragraph -->';
$photos = array_map(fn($n) => photo("photo-$n"), range(1, PHOTOS));
for ($post = 0; $post < $posts; $post++) {
    shuffle($photos);
    wp_insert_post([
        'post_title' => "Post $post",
        'post_content' => $text . implode($text, $photos),
        'post_status' => 'publish',
        'post_author' => 1,
        'post_date' => sprintf('2020-%02d-15 12:00:00', $post % 12 + 1),
        'tags_input' => ['tag-' . $post % 10],
    ]);
}

$cookie = fn($name, $scheme) => $name . md5($url) . '='
    . rawurlencode(wp_generate_auth_cookie(1, time() + DAY_IN_SECONDS, $scheme));
file_put_contents(
    dirname($docroot) . '/cookies',
    $cookie('wordpress_sec_', 'secure_auth') . '; ' . $cookie('wordpress_logged_in_', 'logged_in')
);
