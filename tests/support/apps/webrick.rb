# SPDX-License-Identifier: Apache-2.0
# The application that tests/support/servers.py describes, for WEBrick.
require "webrick"

port, workers, timeout_s, root = ARGV
server = WEBrick::HTTPServer.new(
  BindAddress: "127.0.0.1", Port: Integer(port), MaxClients: Integer(workers),
  RequestTimeout: Integer(timeout_s), DocumentRoot: root, AccessLog: [],
  AcceptCallback: ->(socket) { socket.setsockopt(:TCP, :NODELAY, 1) }
)

server.mount_proc("/upload") do |request, response|
  request.continue
  response.body = request.body.bytesize.to_s
  $stderr.syswrite("upload #{response.body}\n")
end

server.mount_proc("/stream") do |_request, response|
  response.chunked = true
  response.body = proc do |out|
    %w[one two three].each do |piece|
      sleep 0.3
      out.write(piece)
    end
  end
end

server.mount_proc("/socket") do |_request, _response|
  socket = Thread.current[:WEBrickSocket]
  socket.write("HTTP/1.1 101 Switching Protocols\r\n" \
               "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
  socket.write("\x81\x04pong") while socket.readpartial(4096)
rescue EOFError
  raise WEBrick::HTTPStatus::EOFError
end

trap("TERM") { exit! }
server.start
