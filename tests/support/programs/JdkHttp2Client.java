// SPDX-License-Identifier: Apache-2.0
// JdkHttp2Client CERTIFICATE URL posts to each path that it reads from standard
// input, without waiting for earlier answers, and prints how each has ended.

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Scanner;

public final class JdkHttp2Client {
    public static void main(String[] args) throws Exception {
        HttpClient client = HttpClient.newBuilder().sslContext(Trust.only(args[0])).build();
        for (Scanner paths = new Scanner(System.in); paths.hasNextLine(); ) {
            HttpRequest request =
                    HttpRequest.newBuilder(URI.create(args[1] + paths.nextLine()))
                            .POST(HttpRequest.BodyPublishers.ofString("form"))
                            .build();
            client.sendAsync(request, HttpResponse.BodyHandlers.ofString())
                    .thenApply(response -> response.version() + " " + response.body())
                    .exceptionally(Throwable::toString)
                    .thenAccept(System.out::println);
        }
    }
}
