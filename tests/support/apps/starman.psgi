# SPDX-License-Identifier: Apache-2.0
# The application that tests/support/servers.py describes, for Starman.
use strict;
use warnings;
use Plack::App::File;
use Time::HiRes qw(sleep);

my $files = Plack::App::File->new(root => $ENV{DOCUMENT_ROOT})->to_app;

sub upload {
    my ($env) = @_;
    my $length = 0;
    while (my $count = $env->{'psgi.input'}->read(my $piece, 65536)) {
        $length += $count;
    }
    syswrite STDERR, "upload $length\n";
    return [200, ['Content-Length' => length $length], [$length]];
}

sub stream {
    return sub {
        my $writer = shift->([200, []]);
        for my $piece (qw(one two three)) {
            sleep 0.3;
            $writer->write($piece);
        }
        $writer->close;
    };
}

sub websocket {
    my $socket = shift->{'psgix.io'};
    return sub {
        syswrite $socket, "HTTP/1.1 101 Switching Protocols\r\n"
            . "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
        vec(my $wanted = '', fileno $socket, 1) = 1;
        while (select(my $ready = $wanted, undef, undef, 30) > 0
            && sysread($socket, my $frame, 4096)) {
            syswrite $socket, "\x81\x04pong";
        }
    };
}

my %routes = ('/upload' => \&upload, '/stream' => \&stream, '/socket' => \&websocket);

sub { ($routes{$_[0]{PATH_INFO}} // $files)->(@_) };
