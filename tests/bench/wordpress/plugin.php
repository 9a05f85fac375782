<?php
// SPDX-License-Identifier: Apache-2.0
// What the benchmark changes in WordPress.

// Nothing goes to another host, or comes from one.
add_filter('pre_wp_mail', '__return_true');
add_filter('pre_http_request', fn() => new WP_Error('offline', 'offline'));
add_filter('pre_option_show_avatars', '__return_zero');
remove_action('wp_head', 'print_emoji_detection_script', 7);

// A form that arrives twice must be stored twice, or nobody would know.
add_filter('duplicate_comment_id', '__return_zero');
add_filter('wp_is_comment_flood', '__return_false', 99);
add_filter('pre_comment_approved', fn() => 1);

// As many files as a site with a few plugins has, and all before the load event.
add_filter('styles_inline_size_limit', '__return_zero');
add_filter('wp_lazy_loading_enabled', '__return_false');
add_action('wp_enqueue_scripts', function () {
    wp_enqueue_script('jquery');
    wp_enqueue_script('visitor', content_url('visitor.js'), [], null, true);
});
