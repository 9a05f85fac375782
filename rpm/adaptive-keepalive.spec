# SPDX-License-Identifier: Apache-2.0
# The _httpd macros come with httpd-devel.

Name:           adaptive-keepalive
Version:        0.4.0
Release:        1%{?dist}
Summary:        Self-tuning keep-alive for the Apache HTTP Server
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  httpd-devel >= 2.4.49
BuildRequires:  libcmocka-devel
BuildRequires:  libnghttp2-devel
BuildRequires:  make
BuildRequires:  openssl-devel

%description
Keeps idle keep-alive connections from using up a web server's workers.

%package -n mod_adaptive_keepalive
Summary:        Self-tuning keep-alive for the Apache HTTP Server
Requires:       akactl%{?_isa} = %{version}-%{release}
Requires:       httpd >= 2.4.49
Requires:       httpd-mmn = %{_httpd_mmn}

%description -n mod_adaptive_keepalive
An idle keep-alive connection holds a worker, and a server that is full of
them keeps newcomers waiting. On the prefork MPM, this module holds connections
in a gateway process, and gives a worker one whole request at a time, within the
memory that there is. The gateway speaks HTTP/2, and lets visitors pass a
crawler's flood. On other MPMs the module learns when a browser has finished
loading a page, and takes its connection back when workers run short.

Installing does not enable it: uncomment the line in
%{_httpd_modconfdir}/10-adaptive_keepalive.conf.

%package -n libaka
Summary:        Self-tuning keep-alive for unmodified HTTP servers
Requires:       akactl%{?_isa} = %{version}-%{release}

%description -n libaka
A library to preload into a server that gives each connection a process or a
thread. For httpd, mod_adaptive_keepalive does more and is the better choice.

%package -n akactl
Summary:        Status viewer for mod_adaptive_keepalive and libaka

%description -n akactl
Shows what mod_adaptive_keepalive or libaka is doing in a running server.

%prep
%autosetup

%build
%set_build_flags
%make_build APXS=%{_httpd_apxs}

%install
make install-module install-shim install-akactl DESTDIR=%{buildroot} \
    APXS=%{_httpd_apxs} moduledir=%{_httpd_moddir} modsdir= \
    bindir=%{_bindir} libdir=%{_libdir} mandir=%{_mandir}
# rpm strips a library, and finds what it requires, only if it is executable.
chmod 755 %{buildroot}%{_httpd_moddir}/*.so %{buildroot}%{_libdir}/libaka.so
install -D -m 644 -t %{buildroot}%{_httpd_confdir} conf/adaptive_keepalive.conf
mkdir -p %{buildroot}%{_httpd_modconfdir}
# Loading the module changes what clients see, so that is left to the operator.
echo '#LoadModule adaptive_keepalive_module modules/mod_adaptive_keepalive.so' \
    >%{buildroot}%{_httpd_modconfdir}/10-adaptive_keepalive.conf

# The other tests start servers, which a package build must not do.
%check
%set_build_flags
%make_build APXS=%{_httpd_apxs} unit

%files -n mod_adaptive_keepalive
%license LICENSE
%doc CHANGELOG.md README.md docs conf/mirror.conf conf/prometheus-alerts.yml
%doc conf/fail2ban-filter.conf
%config(noreplace) %{_httpd_confdir}/adaptive_keepalive.conf
%config(noreplace) %{_httpd_modconfdir}/10-adaptive_keepalive.conf
%{_httpd_moddir}/mod_adaptive_keepalive.so

%files -n libaka
%license LICENSE
%doc conf/systemd-libaka.conf
%{_libdir}/libaka.so
%{_mandir}/man7/libaka.7*

%files -n akactl
%license LICENSE
%{_bindir}/akactl
%{_mandir}/man1/akactl.1*
