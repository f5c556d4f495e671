package kseq;

import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** A value in a manifest, without the checked exceptions of org.json. An absent key is a null. */
public record Json(Object value) {
  static Json parse(String text) {
    try {
      return new Json(new JSONObject(text));
    } catch (JSONException error) {
      throw new KseqException("The file's manifest is not JSON.", error);
    }
  }

  public Json get(String key) {
    return new Json(value instanceof JSONObject object ? object.opt(key) : null);
  }

  public boolean isNull() {
    return value == null || value == JSONObject.NULL;
  }

  public boolean isTrue() {
    return Boolean.TRUE.equals(value);
  }

  public double number() {
    if (value instanceof Number number) return number.doubleValue();
    throw new KseqException("The file's manifest has " + value + " where a number belongs.");
  }

  public int integer() {
    return (int) number();
  }

  public String text() {
    return isNull() ? "" : value.toString();
  }

  public List<Json> items() {
    var items = new ArrayList<Json>();
    if (value instanceof JSONArray array) {
      for (int i = 0; i < array.length(); i++) items.add(new Json(array.opt(i)));
    }
    return items;
  }

  public List<String> texts() {
    var texts = new ArrayList<String>();
    for (Json item : items()) texts.add(item.text());
    return texts;
  }
}
