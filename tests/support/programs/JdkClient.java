// SPDX-License-Identifier: Apache-2.0
// java.net.http, as support/real_clients.py describes. It heeds a Connection
// header only if that is exactly "close", and never sends a POST again.

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Arrays;

public final class JdkClient {
    public static void main(String[] args) throws Exception {
        String certificate = args[0], agent = args[1], method = args[2], url = args[3];
        HttpClient.Builder builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1);
        if (url.startsWith("https:")) {
            builder.sslContext(Trust.only(certificate));
        }
        HttpClient client = builder.build();
        HttpRequest.Builder request =
                HttpRequest.newBuilder(URI.create(url)).header("User-Agent", agent);
        if (method.equals("POST")) {
            request.POST(HttpRequest.BodyPublishers.ofString("form"));
        }
        for (String pauseMs : Arrays.copyOfRange(args, 4, args.length)) {
            Thread.sleep(Long.parseLong(pauseMs));
            System.out.println(
                    client.send(request.build(), HttpResponse.BodyHandlers.discarding())
                            .statusCode());
        }
    }
}
