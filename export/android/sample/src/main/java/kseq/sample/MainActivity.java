package kseq.sample;

import android.app.Activity;
import android.content.Intent;
import android.net.Uri;
import android.os.Bundle;
import android.os.ParcelFileDescriptor;
import android.view.View;
import android.widget.ArrayAdapter;
import android.widget.Spinner;
import android.widget.TextView;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import kseq.Job;
import kseq.Json;
import kseq.KseqException;
import kseq.ModelFile;

/** Opens any kseq file that reads text, and shows its answer as it grows. */
public final class MainActivity extends Activity {
  private static final int PICK_FILE = 1;
  private static final int THREADS = 2;

  // The file is opened, run and closed on this one thread, so it is never closed during a pass.
  private final ExecutorService worker = Executors.newSingleThreadExecutor();
  private volatile ModelFile file;
  private volatile boolean stopped;

  private Spinner task;
  private TextView source;
  private TextView answer;
  private TextView problems;

  @Override
  protected void onCreate(Bundle savedState) {
    super.onCreate(savedState);
    setContentView(R.layout.main);
    task = (Spinner) findViewById(R.id.task);
    source = (TextView) findViewById(R.id.source);
    answer = (TextView) findViewById(R.id.answer);
    problems = (TextView) findViewById(R.id.problems);
    findViewById(R.id.open).setOnClickListener(button -> pickFile());
    findViewById(R.id.run).setOnClickListener(button -> startJob());
    findViewById(R.id.stop).setOnClickListener(button -> stopped = true);
  }

  @Override
  protected void onActivityResult(int request, int result, Intent picked) {
    if (request == PICK_FILE && result == RESULT_OK) inBackground(() -> open(picked.getData()));
  }

  @Override
  protected void onDestroy() {
    stopped = true;
    worker.execute(this::closeFile);
    worker.shutdown();
    super.onDestroy();
  }

  private void pickFile() {
    var intent = new Intent(Intent.ACTION_OPEN_DOCUMENT).addCategory(Intent.CATEGORY_OPENABLE);
    startActivityForResult(intent.setType("*/*"), PICK_FILE);
  }

  private void open(Uri uri) {
    closeFile();
    try (FileInputStream stream =
        new ParcelFileDescriptor.AutoCloseInputStream(
            getContentResolver().openFileDescriptor(uri, "r"))) {
      FileChannel channel = stream.getChannel();
      file = new ModelFile(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()), THREADS);
    } catch (IOException error) {
      report(error.toString());
      return;
    }
    Json choice = file.manifest.get("protocol").get("choices").get("task");
    runOnUiThread(() -> offerTasks(choice.get("values").texts(), choice.get("default").text()));
  }

  private void closeFile() {
    if (file != null) file.close();
    file = null;
  }

  private void offerTasks(List<String> tasks, String preferred) {
    task.setAdapter(new ArrayAdapter<>(this, android.R.layout.simple_spinner_dropdown_item, tasks));
    task.setVisibility(tasks.isEmpty() ? View.GONE : View.VISIBLE);
    if (tasks.contains(preferred)) task.setSelection(tasks.indexOf(preferred));
  }

  private void startJob() {
    String text = source.getText().toString();
    String chosen = (String) task.getSelectedItem();
    Map<String, String> choices = chosen == null ? Map.of() : Map.of("task", chosen);
    stopped = false;
    findViewById(R.id.stop).setEnabled(true);
    inBackground(() -> stream(new Job(file, text, choices)));
  }

  private void stream(Job job) {
    while (!job.isDone() && !stopped) {
      Job.Pass pass = job.next();
      String soFar = job.answer();
      runOnUiThread(() -> answer.setText(soFar));
      if (pass.fault() != 0) report(getString(R.string.fault, pass.source(), pass.message()));
    }
    if (!job.isDone()) report(getString(R.string.stopped));
  }

  /** Clears the last results, and keeps other work from starting until this has ended. */
  private void inBackground(Runnable work) {
    answer.setText("");
    problems.setText("");
    setIdle(false);
    worker.execute(
        () -> {
          try {
            work.run();
          } catch (KseqException refusal) {
            report(refusal.getMessage());
          }
          runOnUiThread(() -> setIdle(true));
        });
  }

  private void setIdle(boolean idle) {
    findViewById(R.id.open).setEnabled(idle);
    findViewById(R.id.run).setEnabled(idle && file != null);
    if (idle) findViewById(R.id.stop).setEnabled(false);
  }

  private void report(String problem) {
    runOnUiThread(() -> problems.append(problem));
  }
}
