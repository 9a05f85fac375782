dnl The Makefile works alone. This only records choices for it in config.mk.
AC_INIT([adaptive-keepalive],
  m4_esyscmd_s([sed -n 's/.*AKA_VERSION "\(.*\)"/\1/p' include/aka/version.h]))
AC_CONFIG_SRCDIR([include/aka/version.h])

dnl Autoconf clears up after its checks with "rm -f core", for core dumps. Here
dnl that is a directory, so rm would complain and the rest would be left behind.
rm () {
  for rm_word; do
    shift
    test "$rm_word" = core || set -- "$@" "$rm_word"
  done
  command rm "$@"
}

AS_IF([test ! -f config.mk.in],
  [AC_MSG_ERROR([run configure in the source directory; make BUILD=DIR builds elsewhere])])

AC_PROG_CC

AC_ARG_WITH([apxs],
  [AS_HELP_STRING([--with-apxs=PATH],
    [the apxs of the httpd to build for (default: search PATH)])],
  [], [with_apxs=yes])

AS_CASE([$with_apxs],
  [yes], [AC_PATH_PROGS([APXS], [apxs apxs2], [apxs], [$PATH:/usr/sbin:/usr/local/apache2/bin])],
  [no], [AC_MSG_ERROR([to build without httpd, skip configure and run: make shim akactl])],
  [APXS=$with_apxs])

AC_MSG_CHECKING([for httpd's headers])
httpd_includes=`"$APXS" -q INCLUDEDIR 2>&AS_MESSAGE_LOG_FD`
AS_IF([test -f "$httpd_includes/httpd.h"],
  [AC_MSG_RESULT([$httpd_includes])],
  [AC_MSG_RESULT([no])
   AC_MSG_ERROR([$APXS does not lead to httpd.h; install httpd's development files (apache2-dev, httpd-devel) or use --with-apxs])])

httpd_version=`"$APXS" -q HTTPD_VERSION 2>&AS_MESSAGE_LOG_FD`
AS_VERSION_COMPARE([$httpd_version], [2.4.49],
  [AC_MSG_ERROR([httpd $httpd_version is too old; the module needs 2.4.49 or later])])

AC_CHECK_HEADER([openssl/ssl.h], [],
  [AC_MSG_ERROR([cannot find openssl/ssl.h; install OpenSSL's development files (libssl-dev, openssl-devel) or set CPPFLAGS and LDFLAGS])])
AC_CHECK_HEADER([nghttp2/nghttp2.h], [],
  [AC_MSG_ERROR([cannot find nghttp2/nghttp2.h; install nghttp2's development files (libnghttp2-dev, libnghttp2-devel) or set CPPFLAGS and LDFLAGS])])

AC_CONFIG_FILES([config.mk])
AC_OUTPUT
